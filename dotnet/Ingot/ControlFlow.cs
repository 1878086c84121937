using static Ingot.Calls;
using static Ingot.Native;

namespace Ingot;

/// <summary>Its layers belong to the network, which still builds once this is disposed.</summary>
public sealed class IfConditional : NetworkPart
{
    internal IfConditional(Handle handle) : base(handle) { }

    public Layer SetCondition(NetworkTensor condition) =>
        new(Check(ingot_conditional_set_condition(Handle, condition.Handle, out var made), made));

    /// <summary>Both branches share the result.</summary>
    public Layer AddInput(NetworkTensor tensor) =>
        new(Check(ingot_conditional_add_input(Handle, tensor.Handle, out var made), made));

    public Layer AddOutput(NetworkTensor ifTrue, NetworkTensor ifFalse) => new(Check(
        ingot_conditional_add_output(Handle, ifTrue.Handle, ifFalse.Handle, out var made), made));
}

/// <summary>A layer is inside it if it depends on an iterator or a recurrence.</summary>
public sealed class Loop : NetworkPart
{
    internal Loop(Handle handle) : base(handle) { }

    /// <summary>The count is an operand, as for Network.AddLayer.</summary>
    public Layer SetCount(NativeObject count) =>
        new(Check(ingot_loop_set_count(Handle, count.Handle, out var made), made));

    public Layer SetWhile(NetworkTensor condition) =>
        new(Check(ingot_loop_set_while(Handle, condition.Handle, out var made), made));

    public Layer AddIterator(NetworkTensor tensor, int axis = 0, bool reverse = false) =>
        new(Check(ingot_loop_add_iterator(Handle, tensor.Handle, axis, reverse, out var made), made));

    public Recurrence AddRecurrence(NativeObject initial, params int[] varyingAxes) =>
        new(Check(ingot_loop_add_recurrence(
            Handle, initial.Handle, varyingAxes, (nuint)varyingAxes.Length, out var made), made));

    /// <summary>The kind is "last", "concatenate" or "reverse".</summary>
    public Layer AddOutput(
        NetworkTensor tensor, string kind = "last", int axis = 0, Dimension? length = null) =>
        new(Check(ingot_loop_add_output(
            Handle, tensor.Handle, kind, axis, length?.Handle ?? Handle.None, out var made), made));
}

public sealed class Recurrence : Layer
{
    internal Recurrence(Handle handle) : base(handle) { }

    public void SetNext(NetworkTensor next) => Check(ingot_recurrence_set_next(Handle, next.Handle));
}

/// <summary>TensorRT's RNNv2. Each getter gives a handle of its own, or a copy.</summary>
public sealed class Rnn : Layer
{
    internal Rnn(Handle handle) : base(handle) { }

    public long DataLength => Check(ingot_rnn_data_length(Handle, out var length), length);
    public NetworkTensor FinalHidden => Get("final_hidden")!;
    public NetworkTensor? FinalCell => Get("final_cell");
    public NetworkTensor? HiddenState { get => Get("hidden_state"); set => Set("hidden_state", value); }
    public NetworkTensor? CellState { get => Get("cell_state"); set => Set("cell_state", value); }

    public NetworkTensor? SequenceLengths
    {
        get => Get("sequence_lengths");
        set => Set("sequence_lengths", value);
    }

    public void SetGateWeights(int layer, string gate, Tensor? input = null, Tensor? recurrent = null,
        Tensor? inputBias = null, Tensor? recurrentBias = null, bool reverse = false) =>
        Check(WithHandles([input, recurrent, inputBias, recurrentBias],
            handles => ingot_rnn_set_gate_weights(Handle, layer, gate, reverse, handles)));

    /// <summary>Those that are set, of input, recurrent, input_bias and recurrent_bias.</summary>
    public NamedTensors GateWeights(int layer, string gate, bool reverse = false) =>
        new(Check(ingot_rnn_gate_weights(Handle, layer, gate, reverse, out var list), list));

    private NetworkTensor? Get(string role) =>
        NetworkTensor.OrNull(Check(ingot_rnn_tensor(Handle, role, out var found), found));

    private void Set(string role, NetworkTensor? tensor) =>
        Check(ingot_rnn_set_tensor(Handle, role, tensor?.Handle ?? Handle.None));
}
