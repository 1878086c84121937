// Runs every public method of Tests, from the project's root. With "bench MODEL", times a run.
using System.Reflection;

if (args is ["bench", var model]) return Bench.Run(model);

var failures = 0;
foreach (var test in typeof(Tests).GetMethods(BindingFlags.Public | BindingFlags.Static))
{
    try
    {
        test.Invoke(null, null);
        Console.WriteLine($"passed  {test.Name}");
    }
    catch (TargetInvocationException thrown)
    {
        Console.WriteLine($"FAILED  {test.Name}: {thrown.InnerException}");
        ++failures;
    }
}
return failures == 0 ? 0 : 1;
