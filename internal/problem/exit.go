package problem

// ExitCode is the only mapping from errors to exit codes, which are a contract with scripts:
// 0 is fine; 1 is a difference, a refusal or a failed run; 2 is bad usage, config or input;
// and 3 is a system that could not be reached, or a question that could not be answered.
func ExitCode(err error) int {
	switch {
	case err == nil:
		return 0
	case Is(err, Invalid):
		return 2
	case Is(err, Unreachable), Is(err, Misconfigured):
		return 3
	default:
		return 1
	}
}
