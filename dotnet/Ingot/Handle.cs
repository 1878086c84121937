using System.Collections.ObjectModel;
using System.Runtime.InteropServices;
using System.Text;
using System.Text.Json;
using static Ingot.Native;

namespace Ingot;

internal sealed class Handle : SafeHandle
{
    public static readonly Handle None = new();

    public Handle() : base(0, ownsHandle: true) { }

    public override bool IsInvalid => handle == 0;

    protected override bool ReleaseHandle() => ingot_release((ulong)handle) == 0;
}

/// <summary>
/// Owns one handle, which keeps alive all that it needs: objects may be disposed in any order, or
/// left to the finalizer.
/// </summary>
public abstract class NativeObject : IDisposable
{
    private protected NativeObject(Handle handle) => Handle = handle;

    internal Handle Handle { get; }

    /// <summary>Releases only this handle. It may be repeated.</summary>
    public void Dispose() => Handle.Dispose();
}

/// <summary>What may be held to a TensorRT API line.</summary>
public abstract class LineObject : NativeObject
{
    private protected LineObject(Handle handle) : base(handle) { }

    /// <summary>8, 10 or 11, or null for none.</summary>
    public int? Line => Calls.Check(ingot_line(Handle, out var line), line) is 0 ? null : line;
}

/// <summary>The conventions of ingot.h.</summary>
internal static class Calls
{
    public delegate int Filler<T>(T[]? buffer, nuint capacity, out nuint count);

    private static readonly JsonSerializerOptions JsonOptions =
        new() { PropertyNamingPolicy = JsonNamingPolicy.SnakeCaseLower };

    public static void Check(int status)
    {
        if (status == 0) return;
        ingot_last_error(out var snapshot);
        throw new IngotException(FromJson<DiagnosticSnapshot>(snapshot));
    }

    public static T Check<T>(int status, T result)
    {
        Check(status);
        return result;
    }

    public static T[] ReadArray<T>(Filler<T> fill)
    {
        Check(fill(null, 0, out var count));
        var items = new T[count];
        return count == 0 ? items : Check(fill(items, count, out _), items);
    }

    public static string ReadText(Filler<byte> fill) =>
        Encoding.UTF8.GetString(ReadArray(fill).AsSpan(..^1));

    /// <summary>Releases the handle.</summary>
    public static T FromJson<T>(Handle value)
    {
        using (value)
        {
            var json = ReadText((b, c, out n) => ingot_to_json(value, b, c, out n));
            return JsonSerializer.Deserialize<T>(json, JsonOptions)!;
        }
    }

    /// <summary>Releases the list. Each item is the converter's to release.</summary>
    public static T[] ReadList<T>(Handle list, Func<string, Handle, T> convert)
    {
        using (list)
        {
            var entries = new T[Check(ingot_list_size(list, out var size), size)];
            for (nuint i = 0; i < size; ++i)
            {
                var name = ReadText((b, c, out n) => ingot_list_name(list, i, b, c, out n));
                entries[i] = convert(name, Check(ingot_list_item(list, i, out var item), item));
            }
            return entries;
        }
    }

    /// <summary>
    /// Passes an array of handles. Ingot checks each one, so they need only be kept from the
    /// finalizer.
    /// </summary>
    public static T WithHandles<T>(IEnumerable<NativeObject?> objects, Func<ulong[], T> call)
    {
        var handles = objects.Select(each => each?.Handle ?? Handle.None).ToArray();
        ObjectDisposedException.ThrowIf(handles.Any(each => each.IsClosed), typeof(NativeObject));
        var result = call(Array.ConvertAll(handles, each => (ulong)each.DangerousGetHandle()));
        GC.KeepAlive(handles);
        return result;
    }

    public static T WithTensors<T>(
        IEnumerable<KeyValuePair<string, Tensor>> tensors, Func<string[], ulong[], nuint, T> call)
    {
        var pairs = tensors.ToArray();
        var names = Array.ConvertAll(pairs, pair => pair.Key);
        return WithHandles(
            pairs.Select(pair => pair.Value), handles => call(names, handles, (nuint)pairs.Length));
    }
}

/// <summary>Tensors by name, in the model's order. Disposing it disposes them all.</summary>
public sealed class NamedTensors : ReadOnlyDictionary<string, Tensor>, IDisposable
{
    internal NamedTensors(Handle list) : base(new OrderedDictionary<string, Tensor>(
        Calls.ReadList(list, (name, item) => KeyValuePair.Create(name, new Tensor(item)))
            .Where(pair => !pair.Value.Handle.IsInvalid)))
    { }

    public void Dispose()
    {
        foreach (var tensor in Values) tensor.Dispose();
    }
}
