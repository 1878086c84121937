using System.Runtime.CompilerServices;

static class Expect
{
    public static void That(bool holds, [CallerArgumentExpression(nameof(holds))] string text = "")
    {
        if (!holds) throw new InvalidOperationException($"expected {text}");
    }

    public static void Same<T>(IEnumerable<T> actual, params T[] expected) => That(
        actual.SequenceEqual(expected),
        $"[{string.Join(", ", expected)}], but got [{string.Join(", ", actual)}]");

    public static T Throws<T>(Action action) where T : Exception
    {
        try
        {
            action();
        }
        catch (T thrown)
        {
            return thrown;
        }
        throw new InvalidOperationException($"expected a {typeof(T).Name}");
    }
}
