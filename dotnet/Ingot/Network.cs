using System.Globalization;
using static Ingot.Calls;
using static Ingot.Native;

namespace Ingot;

/// <summary>A fixed size, or a name that equal axes share. -1 is a size of its own.</summary>
public readonly record struct Axis(long Size, string? Name)
{
    public static implicit operator Axis(long size) => new(size, null);
    public static implicit operator Axis(string name) => new(-1, name);
}

/// <summary>A network defined in code. Each of its parts keeps it alive.</summary>
public sealed class Network : LineObject
{
    public Network(int? line = null)
        : base(Check(ingot_network_create(line ?? 0, out var made), made)) { }

    private Network(Handle handle) : base(handle) { }

    /// <summary>Opens a model for editing.</summary>
    public static Network FromOnnx(string path, int? line = null) =>
        new(Check(ingot_network_from_onnx(path, line ?? 0, out var made), made));

    public IReadOnlyList<Layer> Layers => ReadList(
        Check(ingot_network_layers(Handle, out var list), list), (_, item) => new Layer(item));

    public NetworkTensor AddInput(string name, DType dtype, params Axis[] shape) => new(Check(
        ingot_network_add_input(Handle, name, dtype, [.. shape.Select(axis => axis.Size)],
            [.. shape.Select(axis => axis.Name)], (nuint)shape.Length, out var made), made));

    public NetworkTensor AddConstant(string name, Tensor values) =>
        new(Check(ingot_network_add_constant(Handle, name, values.Handle, out var made), made));

    /// <summary>
    /// Any ONNX operator. An operand is a NetworkTensor, a Tensor, a Dimension, or null to leave it
    /// out. An attribute is an integer, a real, a string, an array of one of those, or a Tensor.
    /// </summary>
    public Layer AddLayer(string type, IEnumerable<NativeObject?> operands,
        IReadOnlyDictionary<string, object>? attributes = null, int outputCount = 0)
    {
        using var native = Check(ingot_attributes_create(out var made), made);
        foreach (var (name, value) in attributes?.ToArray() ?? []) Set(native, name, value);
        return new(WithHandles(operands, handles => Check(ingot_network_add_layer(
            Handle, type, handles, (nuint)handles.Length, native, outputCount, out var layer), layer)));
    }

    /// <summary>The first output of a new layer without attributes.</summary>
    public NetworkTensor Op(string type, params NativeObject?[] operands)
    {
        using var layer = AddLayer(type, operands);
        return layer.Output;
    }

    public IfConditional AddIfConditional(string? name = null) =>
        new(Check(ingot_network_add_conditional(Handle, name, out var made), made));

    public Loop AddLoop(string? name = null) =>
        new(Check(ingot_network_add_loop(Handle, name, out var made), made));

    /// <summary>x is [batch, steps, features], and cell is relu, tanh, lstm or gru.</summary>
    public Rnn AddRnn(NetworkTensor x, string cell, long hiddenSize, int layers = 1,
        bool bidirectional = false, string inputMode = "linear") => new(Check(ingot_network_add_rnn(
            Handle, x.Handle, cell, layers, hiddenSize, bidirectional, inputMode, out var made), made));

    public void MarkOutput(string name, NetworkTensor tensor) =>
        Check(ingot_network_mark_output(Handle, name, tensor.Handle));

    public void UnmarkOutput(string name) => Check(ingot_network_unmark_output(Handle, name));

    public NetworkTensor FindTensor(string name) =>
        new(Check(ingot_network_find_tensor(Handle, name, out var found), found));

    public void SaveOnnx(string path) => Check(ingot_network_save_onnx(Handle, path));

    private static void Set(Handle attributes, string name, object value)
    {
        if (value is Tensor tensor)
        {
            Check(ingot_attributes_set_tensor(attributes, name, tensor.Handle));
            return;
        }
        var invariant = CultureInfo.InvariantCulture;
        using var plain = value switch
        {
            int or long or bool => Tensor.Create([Convert.ToInt64(value, invariant)]),
            float or double => Tensor.Create([Convert.ToSingle(value, invariant)]),
            string text => Tensor.FromStrings([text]),
            int[] list => Tensor.Create<long>([.. list], list.Length),
            long[] list => Tensor.Create<long>(list, list.Length),
            float[] list => Tensor.Create<float>(list, list.Length),
            double[] list => Tensor.Create<double>(list, list.Length),
            string[] list => Tensor.FromStrings(list, list.Length),
            _ => throw new ArgumentException($"attribute '{name}' cannot be a {value.GetType()}"),
        };
        Check(ingot_attributes_set(attributes, name, plain.Handle));
    }
}

/// <summary>A tensor, a layer, a conditional or a loop.</summary>
public abstract class NetworkPart : LineObject
{
    private protected NetworkPart(Handle handle) : base(handle) { }

    public string Name
    {
        get => ReadText((b, c, out n) => ingot_name(Handle, b, c, out n));
        set => Check(ingot_set_name(Handle, value));
    }
}

/// <summary>An input of a network, or an output of one of its layers.</summary>
public sealed class NetworkTensor : NetworkPart
{
    internal NetworkTensor(Handle handle) : base(handle) { }

    public DType DType => Tensor.DTypeOf(Handle);

    public IReadOnlyList<Dimension> Shape => ReadList(
        Check(ingot_network_tensor_dimensions(Handle, out var list), list),
        (_, item) => new Dimension(item));

    internal static NetworkTensor? OrNull(Handle handle) => handle.IsInvalid ? null : new(handle);
}

public class Layer : NetworkPart
{
    internal Layer(Handle handle) : base(handle) { }

    public string Kind => ReadText((b, c, out n) => ingot_layer_kind(Handle, b, c, out n));

    /// <summary>An optional one that is left out is null.</summary>
    public IReadOnlyList<NetworkTensor?> Inputs => ReadList(
        Check(ingot_inputs(Handle, out var list), list), (_, item) => NetworkTensor.OrNull(item));

    public IReadOnlyList<NetworkTensor?> Outputs => ReadList(
        Check(ingot_outputs(Handle, out var list), list), (_, item) => NetworkTensor.OrNull(item));

    /// <summary>The first.</summary>
    public NetworkTensor Output => new(Check(ingot_layer_output(Handle, out var first), first));

    public void SetInput(int index, NetworkTensor tensor) =>
        Check(ingot_layer_set_input(Handle, index, tensor.Handle));
}

/// <summary>A size, as an expression of the sizes that a run brings.</summary>
public sealed class Dimension : LineObject
{
    public Dimension(long value)
        : base(Check(ingot_dimension_constant(value, out var made), made)) { }

    internal Dimension(Handle handle) : base(handle) { }

    public static implicit operator Dimension(long value) => new(value);
    public static Dimension operator +(Dimension a, Dimension b) => a.Combine("sum", b);
    public static Dimension operator -(Dimension a, Dimension b) => a.Combine("difference", b);
    public static Dimension operator *(Dimension a, Dimension b) => a.Combine("product", b);

    /// <summary>Also "min", "max", "floor_div", "ceil_div", "equal" or "less".</summary>
    public Dimension Combine(string operation, Dimension other) =>
        new(Check(ingot_dimension_combine(operation, Handle, other.Handle, out var made), made));

    public DimensionSnapshot Snapshot()
    {
        Check(ingot_dimension_read(Handle, out var info));
        return new(info.IsConstant, info.IsConstant ? info.Value : null, info.IsSizeTensor,
            info.HasLeast ? info.Least : null, info.HasMost ? info.Most : null, ToString());
    }

    public override string ToString() =>
        ReadText((b, c, out n) => ingot_dimension_text(Handle, b, c, out n));
}
