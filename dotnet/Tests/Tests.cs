using System.Runtime.InteropServices;
using Ingot;
using static Expect;

static class Tests
{
    public static void OnlyTheBranchTakenGivesTheResult()
    {
        using var network = new Network(line: 10);
        var x = network.AddInput("x", DType.Float32, "n");
        using (var branch = network.AddIfConditional("gate"))
        {
            branch.SetCondition(network.AddInput("flag", DType.Bool));
            var shared = branch.AddInput(x).Output;
            var y = branch.AddOutput(network.Op("Relu", shared), network.Op("Neg", shared)).Output;
            network.MarkOutput("y", y);
        }
        using var engine = Engine.Build(network);
        using var outputs = engine.Run(new Dictionary<string, Tensor>
        {
            ["x"] = Tensor.Create([-1f, 2f], 2),
            ["flag"] = Tensor.Create([false]),
        });
        float[] result = outputs["y"].ToArray<float>();

        Same(result, 1, -2);
        Same(Run(engine, Floats(-1, 2), new KeyValuePair<string, Tensor>("flag", Tensor.Create([true]))), 0, 2);
        That(engine.Line == 10);
    }

    public static void ADisposedHandleThrowsAndHarmsNoOther()
    {
        var network = new Network();
        var x = network.AddInput("größe", DType.Float32, "n", 4);
        var branch = network.AddIfConditional("gate");
        branch.Name = "入力";
        That(branch.Name == "入力" && branch.Line is null);
        branch.Dispose();
        branch.Dispose();
        Throws<ObjectDisposedException>(() => branch.AddInput(x));
        Throws<ObjectDisposedException>(() => network.Op("Relu", branch));
        network.Dispose();
        That(x.Name == "größe" && x.DType == DType.Float32);

        var size = x.Shape[0] * 2 + 1;
        x.Dispose();
        That(size.Snapshot() is { IsConstant: false, Value: null, Least: 1, Text: "2*n + 1" });
        That(new Dimension(7).Combine("ceil_div", 2).Snapshot() is { IsConstant: true, Value: 4 });
    }

    public static void ResultsAndContextsOutliveTheirEngine()
    {
        var engine = Scaler();
        using var context = engine.CreateContext();
        engine.Dispose();
        using var outputs = context.Run([new("x", Floats(1, 1))]);
        context.Dispose();
        Same(outputs["y"].ToArray<float>(), 2, 3);
        Same(outputs["y"].Shape, 2);
        Throws<ArgumentException>(() => outputs["y"].ToArray<int>());
    }

    public static void TheFinalizerReleasesWhatIsNotDisposed()
    {
        var before = LiveHandlesAfterCollecting();
        Parallel.For(0, 50, i => Same(Run(Scaler(), Floats(i, 1)), 2 * i, 3));
        That(LiveHandlesAfterCollecting() <= before);
    }

    public static void RefitsAllOrNothing()
    {
        using var engine = Scaler();
        Same(engine.RefittableWeights.Select(spec => spec.Name), "scale");
        That(engine.Refit([new("scale", Floats(5, 7))]).ErrorCount == 0);
        var snapshot = Throws<IngotException>(
            () => engine.Refit([new("scale", Floats(1, 2, 3)), new("other", Floats(1))])).Snapshot;
        Same(Run(engine, Floats(1, 1)), 5, 7);
        Same(engine.Weight("scale").ToArray<float>(), 5, 7);
        engine.Dispose();
        Same(snapshot.Diagnostics.Select(fault => fault.Code), "REFIT_FAILED", "REFIT_FAILED");
        That(snapshot.ErrorCount == 2 && snapshot.Summary.Contains("'other'"));
    }

    public static void SavesAndLoads()
    {
        var path = Path.GetTempFileName();
        using var built = Engine.Build(
            "examples/digits/digits.onnx", new() { Refittable = true, Shapes = ["images=2x1x8x8"] });
        built.Save(path, stripWeights: true);
        using var engine = Engine.Load(path, new() { Device = "cpu", Threads = 1 });
        File.Delete(path);
        That(engine.Device == "cpu" && engine.MissingWeights.Count > 0);
        engine.Refit("examples/digits/digits.onnx");
        Same(engine.Inputs[0].Shape, -1, 1, 8, 8);
        Same(engine.Outputs[0].Axes, "batch", "10");
        That(engine.Metadata["pixels"] == "0 is paper and 1 is ink");

        var pixels = File.ReadAllBytes("examples/digits/sample.npy").AsSpan(^256..);
        using var image = Tensor.FromBytes(DType.Float32, pixels, 1, 1, 8, 8);
        var (buffers, descs) = engine.RunPacked([new("images", image)]);
        var scores = MemoryMarshal.Cast<byte, float>(buffers[descs[0].PhysicalIndex]
            .AsSpan((int)descs[0].ByteOffset, (int)descs[0].SizeBytes)).ToArray();
        That(Array.IndexOf(scores, scores.Max()) == 7);
        Same(engine.OutputDescs("images=3x1x8x8")[0].StrideBytes, 40, 4);
    }

    public static void WritesIntoTheCallersMemoryAndThenLetsItGo()
    {
        using var engine = Scaler("cpu");
        using var context = engine.CreateContext();
        var memory = new HostMemory(8);
        Throws<IngotException>(() => Tensor.Wrap(memory, "cpu", DType.Float32, 3));
        var y = Tensor.Wrap(memory, "cpu", DType.Float32, 2);
        context.Enqueue([new("x", Floats(1, 2))], destinations: [new("y", y)]).Dispose();
        context.Synchronize();
        That(memory.Read<float>(4) == 6);
        memory.Dispose();
        That(!memory.Freed);
        y.Dispose();
        That(memory.Freed);
    }

    public static void LoopsAndAttributes()
    {
        using var network = new Network();
        var x = network.AddInput("x", DType.Float32, 3);
        using var loop = network.AddLoop();
        var sum = loop.AddRecurrence(Tensor.Create([0f]));
        var next = network.Op("Add", sum.Output, loop.AddIterator(x).Output);
        sum.SetNext(next);
        var leaky = network.AddLayer("LeakyRelu", [loop.AddOutput(next, "concatenate").Output],
            new Dictionary<string, object> { ["alpha"] = 0.5 });
        var flipped = network.AddLayer("Transpose", [leaky.Output],
            new Dictionary<string, object> { ["perm"] = new[] { 0 } });
        network.MarkOutput("y", flipped.Output);
        That(network.Layers[^1].Kind == "Transpose");
        Same(Run(Engine.Build(network), Floats(1, -5, 10)), 1, -2, 6);
    }

    public static void RecurrentLayersGiveCopies()
    {
        using var network = new Network(line: 8);
        using var rnn = network.AddRnn(network.AddInput("x", DType.Float32, 1, 3, 1), "relu", 1);
        var one = Tensor.Create([1f], 1, 1);
        rnn.SetGateWeights(0, "input", one, Tensor.Create([2f], 1, 1), Floats(0), Floats(0));
        That(rnn.DataLength == 1 && rnn.HiddenState is null);
        Same(rnn.GateWeights(0, "input")["recurrent"].ToArray<float>(), 2);
        network.MarkOutput("y", rnn.Output);
        Same(Run(Engine.Build(network), Tensor.Create([1f, 1f, 1f], 1, 3, 1)), 1, 3, 7);
    }

    public static void StateStaysInAContext()
    {
        using var network = new Network();
        var sum = network.Op("Add", network.AddInput("x", DType.Float32, 1),
            network.AddInput("total", DType.Float32, 1));
        network.MarkOutput("next", sum);
        network.MarkOutput("y", network.Op("Neg", sum));
        using var context = Engine.Build(network, new() { State = ["total=next"] }).CreateContext();
        context.SetState([new("total", Floats(10))]);
        Same(context.Run([new("x", Floats(1))])["y"].ToArray<float>(), -11);
        Same(context.GetState()["total"].ToArray<float>(), 11);
        context.Reset();
        Same(context.Run([new("x", Floats(1))])["y"].ToArray<float>(), -1);
    }

    public static void GatesTellClaimsFromProof()
    {
        That(Gate.All.Count == 4);
        foreach (var gate in Gate.All)
        {
            That(gate.EvaluateKnownSurface() is { DesignGateReady: true, IsRuntimeExecutionProof: false });
            That(gate.Probe() is { Status: "proved", CanPromoteRuntimeProof: true });
        }
        var report = Gate.IfConditional.Evaluate(10, "owner_lifetime_known");
        Same(report.BlockedPrerequisites, "boundary_layers_network_owned");
        That(Gate.ParserRefitter.EvaluateKnownSurface(8).Status == "unsupported");
        var rnn = Gate.RnnBorrowedState.Evaluate(8, "data_length_scalar_promoted");
        That(rnn.Fields["remaining_deferred_triage_row_count"].GetInt32() == 5);
        Throws<IngotException>(() => Gate.IfConditional.Evaluate(10, "unheard_of"));
    }

    static Tensor Floats(params float[] values) => Tensor.Create<float>(values, values.Length);

    static Engine Scaler(string device = "auto")
    {
        var network = new Network();
        var scale = network.AddConstant("scale", Floats(2, 3));
        network.MarkOutput("y", network.Op("Mul", network.AddInput("x", DType.Float32, 2), scale));
        return Engine.Build(network, new() { Refittable = true, Device = device, Threads = 1 });
    }

    static float[] Run(Engine engine, Tensor x, params KeyValuePair<string, Tensor>[] others) =>
        engine.Run([new("x", x), .. others])["y"].ToArray<float>();

    static nuint LiveHandlesAfterCollecting()
    {
        GC.Collect();
        GC.WaitForPendingFinalizers();
        That(ingot_live_handles(out var count) == 0);
        return count;
    }

    [DllImport("ingot")]
    static extern int ingot_live_handles(out nuint count);

    sealed class HostMemory : SafeBuffer
    {
        public HostMemory(int bytes) : base(ownsHandle: true)
        {
            SetHandle(Marshal.AllocHGlobal(bytes));
            Initialize((ulong)bytes);
        }

        public bool Freed { get; private set; }

        protected override bool ReleaseHandle()
        {
            Marshal.FreeHGlobal(handle);
            return Freed = true;
        }
    }
}
