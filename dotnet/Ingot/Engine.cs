using System.Globalization;
using static Ingot.Calls;
using static Ingot.Native;
using Tensors = System.Collections.Generic.IEnumerable<
    System.Collections.Generic.KeyValuePair<string, Ingot.Tensor>>;

namespace Ingot;

/// <summary>An input, an output or a weight. A size that varies is -1, and named in Axes.</summary>
public sealed record TensorSpec(
    string Name, DType DType, IReadOnlyList<long> Shape, IReadOnlyList<string> Axes);

/// <summary>Those of Python's ingot.build. Loading reads only the first four.</summary>
public sealed record EngineOptions
{
    public string? Device { get; init; }
    public int? Threads { get; init; }
    public int? ConcurrentRuns { get; init; }
    public string? TimingCache { get; init; }
    public string? Precision { get; init; }
    public int? Line { get; init; }
    public bool Refittable { get; init; }
    public bool QuantizedOutputs { get; init; }
    /// <summary>Each reads "ids=8x128" or "ids=1x1:8x128:64x512".</summary>
    public IReadOnlyList<string> Shapes { get; init; } = [];
    public IReadOnlyList<string> KeepFp32 { get; init; } = [];
    /// <summary>Each reads "h_in=h_out".</summary>
    public IReadOnlyList<string> State { get; init; } = [];

    internal Handle ToNative()
    {
        Check(ingot_options_create(out var options));
        (string Name, object? Value)[] entries =
        [
            ("device", Device), ("threads", Threads), ("concurrent_runs", ConcurrentRuns),
            ("precision", Precision), ("line", Line), ("refittable", Refittable ? 1 : null),
            ("quantized_outputs", QuantizedOutputs ? 1 : null), ("timing_cache", TimingCache),
            .. Shapes.Select(shape => ("shape", (object?)shape)),
            .. KeepFp32.Select(pattern => ("keep_fp32", (object?)pattern)),
            .. State.Select(pair => ("state", (object?)pair)),
        ];
        foreach (var (name, value) in entries.Where(entry => entry.Value is not null))
        {
            var text = Convert.ToString(value, CultureInfo.InvariantCulture);
            Check(ingot_options_set(options, name, text));
        }
        return options;
    }
}

/// <summary>A compiled model. Safe from any thread.</summary>
public sealed class Engine : LineObject
{
    private Engine(Handle handle) : base(handle) { }

    public static Engine Build(string path, EngineOptions? options = null) =>
        Open(options, native => Check(ingot_build_file(path, native, out var made), made));

    public static Engine Build(byte[] model, EngineOptions? options = null) =>
        Open(options, native =>
            Check(ingot_build_bytes(model, (nuint)model.Length, native, out var made), made));

    public static Engine Build(Network network, EngineOptions? options = null) => Open(
        options, native => Check(ingot_build_network(network.Handle, native, out var made), made));

    public static Engine Load(string path, EngineOptions? options = null) =>
        Open(options, native => Check(ingot_load(path, native, out var made), made));

    public IReadOnlyList<TensorSpec> Inputs =>
        Specs(Check(ingot_engine_inputs(Handle, out var list), list));

    public IReadOnlyList<TensorSpec> OptionalInputs =>
        Specs(Check(ingot_engine_optional_inputs(Handle, out var list), list));

    public IReadOnlyList<TensorSpec> Outputs =>
        Specs(Check(ingot_engine_outputs(Handle, out var list), list));

    public IReadOnlyList<TensorSpec> RefittableWeights =>
        Specs(Check(ingot_engine_refittable_weights(Handle, out var list), list));

    public IReadOnlyList<string> MissingWeights =>
        ReadList(Check(ingot_engine_missing_weights(Handle, out var list), list), (n, _) => n);

    public string Device => ReadText((b, c, out n) => ingot_engine_device(Handle, b, c, out n));

    public IReadOnlyDictionary<string, string> Metadata
    {
        get
        {
            using NamedTensors all = new(Check(ingot_engine_metadata(Handle, out var list), list));
            return all.ToDictionary(entry => entry.Key, entry => entry.Value.ToStrings()[0]);
        }
    }

    /// <summary>Waits, and gives tensors on the host, which no later run changes.</summary>
    public NamedTensors Run(Tensors inputs) => Run(Handle, inputs);

    public Context CreateContext() => new(Check(ingot_context_create(Handle, out var made), made));

    public void Save(string path, bool stripWeights = false) =>
        Check(ingot_engine_save(Handle, path, stripWeights));

    /// <summary>A copy.</summary>
    public Tensor Weight(string name) =>
        new(Check(ingot_engine_weight(Handle, name, out var weight), weight));

    /// <summary>Replaces all of these weights or, if it throws, none.</summary>
    public DiagnosticSnapshot Refit(Tensors weights) => FromJson<DiagnosticSnapshot>(
        WithTensors(weights, (names, handles, count) =>
            Check(ingot_refit(Handle, names, handles, count, out var snapshot), snapshot)));

    /// <summary>From an ONNX model, or an npz or safetensors file.</summary>
    public DiagnosticSnapshot Refit(string path, bool partial = false) =>
        FromJson<DiagnosticSnapshot>(
            Check(ingot_refit_file(Handle, path, partial, out var snapshot), snapshot));

    /// <summary>Each shape reads "x=3x4".</summary>
    public IReadOnlyList<LogicalOutputDesc> OutputDescs(params string[] shapes) => Descs(
        Check(ingot_engine_output_descs(Handle, shapes, (nuint)shapes.Length, out var all), all));

    /// <summary>Gives the buffers that the engine wrote, and where each output lies.</summary>
    public (IReadOnlyList<byte[]> Buffers, IReadOnlyList<LogicalOutputDesc> Descs) RunPacked(
        Tensors inputs) => WithTensors(inputs, (names, handles, count) =>
        {
            Check(ingot_run_packed(Handle, names, handles, count, out var buffers, out var descs));
            return (ReadList(buffers, (_, item) =>
            {
                using Tensor buffer = new(item);
                return buffer.ToBytes();
            }), Descs(descs));
        });

    internal static NamedTensors Run(Handle runner, Tensors inputs) => new(WithTensors(inputs,
        (names, handles, count) => Check(ingot_run(runner, names, handles, count, out var all), all)));

    private static Engine Open(EngineOptions? options, Func<Handle, Handle> open)
    {
        using var native = (options ?? new()).ToNative();
        return new(open(native));
    }

    private static LogicalOutputDesc[] Descs(Handle list) =>
        ReadList(list, (_, desc) => FromJson<LogicalOutputDesc>(desc));

    private static TensorSpec[] Specs(Handle list) => ReadList(list, (name, spec) =>
    {
        using (spec)
        {
            var shape = Tensor.ShapeOf(spec);
            var axes = shape.Select((_, axis) =>
                ReadText((b, c, out n) => ingot_spec_axis(spec, (nuint)axis, b, c, out n)));
            return new TensorSpec(name, Tensor.DTypeOf(spec), shape, [.. axes]);
        }
    });
}

/// <summary>Scratch memory and an ordered queue of work, for one thread at a time.</summary>
public sealed class Context : NativeObject
{
    internal Context(Handle handle) : base(handle) { }

    public NamedTensors Run(Tensors inputs) => Engine.Run(Handle, inputs);

    /// <summary>
    /// Starts a run on a CUDA stream. Outputs named in destinations are written to those tensors.
    /// </summary>
    public NamedTensors Enqueue(Tensors inputs, nuint stream = 0, Tensors? destinations = null)
    {
        using var list = ListOf(destinations ?? []);
        return new(WithTensors(inputs, (names, handles, count) => Check(
            ingot_context_enqueue(Handle, names, handles, count, stream, list, out var all), all)));
    }

    public void Synchronize() => Check(ingot_context_synchronize(Handle));

    /// <summary>Zeros these rows of the state, or all of it.</summary>
    public void Reset(long[]? rows = null) =>
        Check(ingot_context_reset(Handle, rows, (nuint)(rows?.Length ?? 0)));

    /// <summary>A copy.</summary>
    public NamedTensors GetState() => new(Check(ingot_context_state(Handle, out var list), list));

    public void SetState(Tensors state)
    {
        using var list = ListOf(state);
        Check(ingot_context_set_state(Handle, list));
    }

    private static Handle ListOf(Tensors tensors) => WithTensors(tensors, (names, handles, count) =>
        Check(ingot_list_create(names, handles, count, out var list), list));
}
