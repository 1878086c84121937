using System.Text.Json;
using System.Text.Json.Serialization;
using static Ingot.Calls;
using static Ingot.Native;

namespace Ingot;

/// <summary>Status is unsupported, blocked, design-ready, proved or probe-failed.</summary>
public sealed record GateReport(
    string Name, int? Line, string Diagnostic, string Status, bool DesignGateReady,
    IReadOnlyList<string> BlockedPrerequisites, string NextSafeImplementationStep,
    bool PointerFreeSurfaceReady, string DiagnosticsKind, string EvidenceKind,
    string RuntimeEvidenceKind, bool IsRuntimeExecutionEvidence, bool IsRuntimeExecutionProof,
    bool CanPromoteRuntimeProof)
{
    /// <summary>The flags, and the fields that only this gate has, by their JSON names.</summary>
    [JsonExtensionData]
    public Dictionary<string, JsonElement> Fields { get; init; } = [];
}

/// <summary>Says whether a feature may be relied on here, and whether that was proved.</summary>
public sealed record Gate(string Name)
{
    public static Gate DimensionExpression { get; } = new("dimension_expression");
    public static Gate RnnBorrowedState { get; } = new("rnn_borrowed_state");
    public static Gate IfConditional { get; } = new("if_conditional");
    public static Gate ParserRefitter { get; } = new("parser_refitter");

    public static IReadOnlyList<Gate> All =>
        ReadList(Check(ingot_gate_names(out var list), list), (name, _) => new Gate(name));

    /// <summary>A pure function of the flags named, which are true. Never runtime proof.</summary>
    public GateReport Evaluate(int? line, params string[] trueFlags) => FromJson<GateReport>(Check(
        ingot_gate_evaluate(Name, line ?? 0, trueFlags, (nuint)trueFlags.Length, out var report),
        report));

    /// <summary>With the flags that are true of this build.</summary>
    public GateReport EvaluateKnownSurface(int? line = null) => FromJson<GateReport>(
        Check(ingot_gate_evaluate_known_surface(Name, line ?? 0, out var report), report));

    /// <summary>Builds and runs a small network, and checks the results.</summary>
    public GateReport Probe(string device = "auto", int? line = null) => FromJson<GateReport>(
        Check(ingot_gate_probe(Name, device, line ?? 0, out var report), report));
}
