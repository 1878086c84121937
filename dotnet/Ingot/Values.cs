// Plain values. Each is a copy, which outlives whatever made it.
namespace Ingot;

/// <summary>One fault. Node is -1 where no node is at fault.</summary>
public sealed record Diagnostic(
    int Index, string Code, string Description, int Node, string NodeName, string NodeOperator,
    IReadOnlyList<string> LocalFunctionStack, string File, int SourceLine, string Function);

/// <summary>Every fault that one call found. ErrorCount is the total, even if capped.</summary>
public sealed record DiagnosticSnapshot(
    int? Line, int ErrorCount, IReadOnlyList<Diagnostic> Diagnostics, string Summary);

/// <summary>What Ingot throws when it refuses a model, a file or an input.</summary>
public sealed class IngotException(DiagnosticSnapshot snapshot) : Exception(snapshot.Summary)
{
    public DiagnosticSnapshot Snapshot { get; } = snapshot;
}

/// <summary>What is not known is null.</summary>
public sealed record DimensionSnapshot(
    bool IsConstant, long? Value, bool IsSizeTensor, long? Least, long? Most, string Text);

/// <summary>An output as a view into a buffer. docs/outputs.md explains the fields.</summary>
public sealed record LogicalOutputDesc(
    int LogicalIndex, string LogicalName, int BackendOutputIndex, string BackendName,
    int PhysicalIndex, string SegmentName, int MemoryIndex, int RouteSlot,
    int LogicalNameId, int BackendNameId, int SegmentNameId,
    long ByteOffset, long SizeBytes, IReadOnlyList<long> Shape, IReadOnlyList<long> StrideBytes,
    string Dtype, string Layout, bool HasQuant, int QuantGranularity, int QuantAxis,
    IReadOnlyList<double> QuantScales, IReadOnlyList<long> QuantZeroPoints);
