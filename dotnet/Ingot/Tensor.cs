using System.Runtime.InteropServices;
using static Ingot.Calls;
using static Ingot.Native;

namespace Ingot;

/// <summary>Numbered as in ONNX. Those without a name here have their number.</summary>
public enum DType
{
    Float32 = 1, UInt8, Int8, UInt16, Int16, Int32, Int64, String, Bool, Float16, Float64, UInt32,
    UInt64, BFloat16 = 16,
}

/// <summary>A dense, row-major array, on the host or a GPU.</summary>
public sealed unsafe class Tensor : NativeObject
{
    private static readonly Dictionary<Type, DType> DTypes = new()
    {
        [typeof(float)] = DType.Float32, [typeof(double)] = DType.Float64,
        [typeof(Half)] = DType.Float16, [typeof(bool)] = DType.Bool,
        [typeof(sbyte)] = DType.Int8, [typeof(byte)] = DType.UInt8,
        [typeof(short)] = DType.Int16, [typeof(ushort)] = DType.UInt16,
        [typeof(int)] = DType.Int32, [typeof(uint)] = DType.UInt32,
        [typeof(long)] = DType.Int64, [typeof(ulong)] = DType.UInt64,
    };

    internal Tensor(Handle handle) : base(handle) { }

    /// <summary>A copy of the values. With no shape, it is a scalar.</summary>
    public static Tensor Create<T>(ReadOnlySpan<T> values, params long[] shape)
        where T : unmanaged => FromBytes(DTypeOf<T>(), MemoryMarshal.AsBytes(values), shape);

    public static Tensor FromBytes(DType dtype, ReadOnlySpan<byte> bytes, params long[] shape)
    {
        fixed (byte* data = bytes)
        {
            Check(ingot_tensor_create(
                dtype, shape, (nuint)shape.Length, data, (nuint)bytes.Length, out var tensor));
            return new(tensor);
        }
    }

    public static Tensor FromStrings(string[] values, params long[] shape) => new(Check(
        ingot_tensor_create_strings(
            shape, (nuint)shape.Length, values, (nuint)values.Length, out var tensor), tensor));

    /// <summary>
    /// Shares memory on "cpu" or "cuda:N". It is not freed before Ingot has finished with it, even
    /// if it is disposed.
    /// </summary>
    public static Tensor Wrap(SafeBuffer memory, string device, DType dtype, params long[] shape)
    {
        var bytes = (nuint)memory.ByteLength;
        var added = false;
        memory.DangerousAddRef(ref added);
        var owner = GCHandle.ToIntPtr(GCHandle.Alloc(memory));
        var status = ingot_tensor_wrap(dtype, shape, (nuint)shape.Length,
            (void*)memory.DangerousGetHandle(), bytes, device, &ReleaseFromNative, owner,
            out var tensor);
        try
        {
            return new(Check(status, tensor));
        }
        catch (IngotException)
        {
            Release(owner);
            throw;
        }
    }

    public DType DType => DTypeOf(Handle);

    public long[] Shape => ShapeOf(Handle);

    /// <summary>Waits for the tensor, and copies it. T must be its type.</summary>
    public T[] ToArray<T>() where T : unmanaged
    {
        if (DTypeOf<T>() != DType)
        {
            throw new ArgumentException($"the tensor is {DType}; expected {DTypeOf<T>()}");
        }
        return Read<T>();
    }

    public byte[] ToBytes() => Read<byte>();

    public string[] ToStrings() =>
    [
        .. Enumerable.Range(0, checked((int)Shape.Aggregate(1L, (a, b) => a * b))).Select(i =>
            ReadText((b, c, out n) => ingot_tensor_string(Handle, (nuint)i, b, c, out n))),
    ];

    internal static DType DTypeOf(Handle handle) =>
        Check(ingot_tensor_dtype(handle, out var dtype), dtype);

    internal static long[] ShapeOf(Handle handle) =>
        ReadArray<long>((b, c, out n) => ingot_tensor_shape(handle, b, c, out n));

    private static DType DTypeOf<T>() => DTypes.TryGetValue(typeof(T), out var dtype)
        ? dtype
        : throw new ArgumentException($"no element type matches {typeof(T)}");

    private T[] Read<T>() where T : unmanaged
    {
        Check(ingot_tensor_read(Handle, null, 0, out var bytes));
        var values = GC.AllocateUninitializedArray<T>(checked((int)(bytes / (nuint)sizeof(T))));
        fixed (T* data = values)
        {
            return Check(ingot_tensor_read(Handle, data, bytes, out _), values);
        }
    }

    [UnmanagedCallersOnly]
    private static void ReleaseFromNative(nint owner) => Release(owner);

    private static void Release(nint owner)
    {
        var held = GCHandle.FromIntPtr(owner);
        ((SafeBuffer)held.Target!).DangerousRelease();
        held.Free();
    }
}
