using System.Diagnostics;
using Ingot;

static class Bench
{
    /// <summary>On one CPU thread, with zeros for the model's float inputs.</summary>
    public static int Run(string model)
    {
        using var engine = Engine.Build(model, new() { Device = "cpu", Threads = 1 });
        var inputs = engine.Inputs.ToDictionary(spec => spec.Name, spec =>
        {
            long[] shape = [.. spec.Shape.Select(size => Math.Max(size, 1))];
            return Tensor.Create<float>(new float[shape.Aggregate((a, b) => a * b)], shape);
        });
        List<double> times = [];
        for (var whole = Stopwatch.StartNew(); whole.Elapsed.TotalSeconds < 3;)
        {
            var start = Stopwatch.GetTimestamp();
            engine.Run(inputs).Dispose();
            times.Add(Stopwatch.GetElapsedTime(start).TotalMicroseconds);
        }
        Console.WriteLine($"median {times.Order().ElementAt(times.Count / 2):F1} us");
        return 0;
    }
}
