package config

// HTTP is the listener for metrics, probes and the status page. See docs/reference/output.md#http-routes.
type HTTP struct {
	// Listen is host:port (127.0.0.1:9464). Port 0 picks a free one, and an empty host means every interface.
	Listen string `mapstructure:"listen"`
	// Pprof serves Go's profiles under /debug/pprof/ (false). Whoever reaches the listener can then
	// read stack traces and spend the bridge's CPU on profiling.
	Pprof bool `mapstructure:"pprof"`
}

func (h *HTTP) check(at section) {
	if _, _, ok := splitAddress(h.Listen); !ok {
		at.fail("listen", "is not one host and port", `write host:port, as in 127.0.0.1:9464, or ":9464" for every interface`)
	}
}
