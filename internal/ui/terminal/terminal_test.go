package terminal

import "testing"

func TestSafe(t *testing.T) {
	for text, want := range map[string]string{
		`plain "text", it's \ 注文`: `plain "text", it's \ 注文`,
		"\x1b[2Jred\r\n":          `\x1b[2Jred\r\n`,
		"\u009b\u202e\x7f":        `\u009b\u202e\x7f`,
		"\xff\x00":                `\xff\x00`,
	} {
		if got := Safe(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := SafeLines("a\r\nb"); got != "a\\r\nb" {
		t.Errorf("SafeLines gave %q", got)
	}
}
