using System.Runtime.InteropServices;

namespace Ingot;

/// <summary>From ingot.h. On Linux, strings pass as UTF-8, and a bool as 32 bits.</summary>
internal static unsafe class Native
{
    private const string Library = "ingot";

    [StructLayout(LayoutKind.Sequential)]
    public struct DimensionInfo
    {
        public long Value, Least, Most;
        public bool IsConstant, HasLeast, HasMost, IsSizeTensor;
    }

    [DllImport(Library)] public static extern int ingot_last_error(out Handle snapshot);
    [DllImport(Library)] public static extern int ingot_release(ulong handle);
    [DllImport(Library)] public static extern int ingot_line(Handle handle, out int line);
    [DllImport(Library)] public static extern int ingot_name(
        Handle handle, [Out] byte[]? buffer, nuint capacity, out nuint count);
    [DllImport(Library)] public static extern int ingot_set_name(Handle handle, string? name);
    [DllImport(Library)] public static extern int ingot_to_json(
        Handle handle, [Out] byte[]? buffer, nuint capacity, out nuint count);
    [DllImport(Library)] public static extern int ingot_list_create(
        string?[] names, ulong[] items, nuint count, out Handle list);
    [DllImport(Library)] public static extern int ingot_list_size(Handle list, out nuint size);
    [DllImport(Library)] public static extern int ingot_list_name(
        Handle list, nuint index, [Out] byte[]? buffer, nuint capacity, out nuint count);
    [DllImport(Library)] public static extern int ingot_list_item(
        Handle list, nuint index, out Handle item);
    [DllImport(Library)] public static extern int ingot_tensor_create(
        DType dtype, long[]? shape, nuint rank, void* data, nuint bytes, out Handle tensor);
    [DllImport(Library)] public static extern int ingot_tensor_create_strings(
        long[]? shape, nuint rank, string?[] strings, nuint count, out Handle tensor);
    [DllImport(Library)] public static extern int ingot_tensor_wrap(
        DType dtype, long[]? shape, nuint rank, void* data, nuint bytes, string? device,
        delegate* unmanaged<nint, void> release, nint owner, out Handle tensor);
    [DllImport(Library)] public static extern int ingot_tensor_dtype(
        Handle tensor, out DType dtype);
    [DllImport(Library)] public static extern int ingot_tensor_shape(
        Handle tensor, [Out] long[]? buffer, nuint capacity, out nuint count);
    [DllImport(Library)] public static extern int ingot_tensor_read(
        Handle tensor, void* buffer, nuint capacity, out nuint count);
    [DllImport(Library)] public static extern int ingot_tensor_string(
        Handle tensor, nuint index, [Out] byte[]? buffer, nuint capacity, out nuint count);
    [DllImport(Library)] public static extern int ingot_spec_axis(
        Handle spec, nuint axis, [Out] byte[]? buffer, nuint capacity, out nuint count);
    [DllImport(Library)] public static extern int ingot_options_create(out Handle options);
    [DllImport(Library)] public static extern int ingot_options_set(
        Handle options, string? name, string? value);
    [DllImport(Library)] public static extern int ingot_build_file(
        string? path, Handle options, out Handle engine);
    [DllImport(Library)] public static extern int ingot_build_bytes(
        byte[] model, nuint bytes, Handle options, out Handle engine);
    [DllImport(Library)] public static extern int ingot_build_network(
        Handle network, Handle options, out Handle engine);
    [DllImport(Library)] public static extern int ingot_load(
        string? path, Handle options, out Handle engine);
    [DllImport(Library)] public static extern int ingot_engine_save(
        Handle engine, string? path, bool stripWeights);
    [DllImport(Library)] public static extern int ingot_engine_inputs(
        Handle engine, out Handle list);
    [DllImport(Library)] public static extern int ingot_engine_optional_inputs(
        Handle engine, out Handle list);
    [DllImport(Library)] public static extern int ingot_engine_outputs(
        Handle engine, out Handle list);
    [DllImport(Library)] public static extern int ingot_engine_metadata(
        Handle engine, out Handle list);
    [DllImport(Library)] public static extern int ingot_engine_device(
        Handle engine, [Out] byte[]? buffer, nuint capacity, out nuint count);
    [DllImport(Library)] public static extern int ingot_run(
        Handle runner, string?[] names, ulong[] tensors, nuint count, out Handle outputs);
    [DllImport(Library)] public static extern int ingot_context_create(
        Handle engine, out Handle context);
    [DllImport(Library)] public static extern int ingot_context_enqueue(
        Handle context, string?[] names, ulong[] tensors, nuint count, nuint stream,
        Handle destinations, out Handle outputs);
    [DllImport(Library)] public static extern int ingot_context_synchronize(Handle context);
    [DllImport(Library)] public static extern int ingot_context_reset(
        Handle context, long[]? rows, nuint count);
    [DllImport(Library)] public static extern int ingot_context_state(
        Handle context, out Handle list);
    [DllImport(Library)] public static extern int ingot_context_set_state(
        Handle context, Handle list);
    [DllImport(Library)] public static extern int ingot_engine_refittable_weights(
        Handle engine, out Handle list);
    [DllImport(Library)] public static extern int ingot_engine_missing_weights(
        Handle engine, out Handle list);
    [DllImport(Library)] public static extern int ingot_engine_weight(
        Handle engine, string? name, out Handle tensor);
    [DllImport(Library)] public static extern int ingot_refit(
        Handle engine, string?[] names, ulong[] tensors, nuint count, out Handle snapshot);
    [DllImport(Library)] public static extern int ingot_refit_file(
        Handle engine, string? path, bool partial, out Handle snapshot);
    [DllImport(Library)] public static extern int ingot_engine_output_descs(
        Handle engine, string?[] shapes, nuint count, out Handle descs);
    [DllImport(Library)] public static extern int ingot_run_packed(
        Handle engine, string?[] names, ulong[] tensors, nuint count, out Handle buffers,
        out Handle descs);
    [DllImport(Library)] public static extern int ingot_network_create(
        int line, out Handle network);
    [DllImport(Library)] public static extern int ingot_network_from_onnx(
        string? path, int line, out Handle network);
    [DllImport(Library)] public static extern int ingot_network_save_onnx(
        Handle network, string? path);
    [DllImport(Library)] public static extern int ingot_network_add_input(
        Handle network, string? name, DType dtype, long[]? shape, string?[] axisNames, nuint rank,
        out Handle networkTensor);
    [DllImport(Library)] public static extern int ingot_network_add_constant(
        Handle network, string? name, Handle tensor, out Handle networkTensor);
    [DllImport(Library)] public static extern int ingot_network_add_layer(
        Handle network, string? type, ulong[] operands, nuint count, Handle attributes,
        int outputCount, out Handle layer);
    [DllImport(Library)] public static extern int ingot_network_mark_output(
        Handle network, string? name, Handle networkTensor);
    [DllImport(Library)] public static extern int ingot_network_unmark_output(
        Handle network, string? name);
    [DllImport(Library)] public static extern int ingot_network_find_tensor(
        Handle network, string? name, out Handle networkTensor);
    [DllImport(Library)] public static extern int ingot_network_layers(
        Handle network, out Handle list);
    [DllImport(Library)] public static extern int ingot_inputs(Handle owner, out Handle list);
    [DllImport(Library)] public static extern int ingot_outputs(Handle owner, out Handle list);
    [DllImport(Library)] public static extern int ingot_layer_kind(
        Handle layer, [Out] byte[]? buffer, nuint capacity, out nuint count);
    [DllImport(Library)] public static extern int ingot_layer_output(
        Handle layer, out Handle networkTensor);
    [DllImport(Library)] public static extern int ingot_layer_set_input(
        Handle layer, int index, Handle networkTensor);
    [DllImport(Library)] public static extern int ingot_attributes_create(out Handle attributes);
    [DllImport(Library)] public static extern int ingot_attributes_set(
        Handle attributes, string? name, Handle tensor);
    [DllImport(Library)] public static extern int ingot_attributes_set_tensor(
        Handle attributes, string? name, Handle tensor);
    [DllImport(Library)] public static extern int ingot_network_add_conditional(
        Handle network, string? name, out Handle conditional);
    [DllImport(Library)] public static extern int ingot_conditional_set_condition(
        Handle conditional, Handle condition, out Handle layer);
    [DllImport(Library)] public static extern int ingot_conditional_add_input(
        Handle conditional, Handle networkTensor, out Handle layer);
    [DllImport(Library)] public static extern int ingot_conditional_add_output(
        Handle conditional, Handle ifTrue, Handle ifFalse, out Handle layer);
    [DllImport(Library)] public static extern int ingot_network_add_loop(
        Handle network, string? name, out Handle loop);
    [DllImport(Library)] public static extern int ingot_loop_set_count(
        Handle loop, Handle count, out Handle layer);
    [DllImport(Library)] public static extern int ingot_loop_set_while(
        Handle loop, Handle condition, out Handle layer);
    [DllImport(Library)] public static extern int ingot_loop_add_iterator(
        Handle loop, Handle networkTensor, int axis, bool reverse, out Handle layer);
    [DllImport(Library)] public static extern int ingot_loop_add_recurrence(
        Handle loop, Handle initial, int[] varyingAxes, nuint count, out Handle recurrence);
    [DllImport(Library)] public static extern int ingot_recurrence_set_next(
        Handle recurrence, Handle next);
    [DllImport(Library)] public static extern int ingot_loop_add_output(
        Handle loop, Handle networkTensor, string? kind, int axis, Handle length, out Handle layer);
    [DllImport(Library)] public static extern int ingot_network_add_rnn(
        Handle network, Handle x, string? cell, int layers, long hiddenSize, bool bidirectional,
        string? inputMode, out Handle rnn);
    [DllImport(Library)] public static extern int ingot_rnn_data_length(
        Handle rnn, out long length);
    [DllImport(Library)] public static extern int ingot_rnn_tensor(
        Handle rnn, string? role, out Handle networkTensor);
    [DllImport(Library)] public static extern int ingot_rnn_set_tensor(
        Handle rnn, string? role, Handle networkTensor);
    [DllImport(Library)] public static extern int ingot_rnn_set_gate_weights(
        Handle rnn, int layer, string? gate, bool reverse, ulong[] weights);
    [DllImport(Library)] public static extern int ingot_rnn_gate_weights(
        Handle rnn, int layer, string? gate, bool reverse, out Handle list);
    [DllImport(Library)] public static extern int ingot_network_tensor_dimensions(
        Handle networkTensor, out Handle list);
    [DllImport(Library)] public static extern int ingot_dimension_constant(
        long value, out Handle dimension);
    [DllImport(Library)] public static extern int ingot_dimension_combine(
        string? operation, Handle a, Handle b, out Handle dimension);
    [DllImport(Library)] public static extern int ingot_dimension_read(
        Handle dimension, out DimensionInfo info);
    [DllImport(Library)] public static extern int ingot_dimension_text(
        Handle dimension, [Out] byte[]? buffer, nuint capacity, out nuint count);
    [DllImport(Library)] public static extern int ingot_gate_names(out Handle list);
    [DllImport(Library)] public static extern int ingot_gate_evaluate(
        string? gate, int line, string?[] trueFlags, nuint count, out Handle report);
    [DllImport(Library)] public static extern int ingot_gate_evaluate_known_surface(
        string? gate, int line, out Handle report);
    [DllImport(Library)] public static extern int ingot_gate_probe(
        string? gate, string? device, int line, out Handle report);
}
