package terminal

import "testing"

func TestATableAlignsWhatIsShown(t *testing.T) {
	table := Table{Indent: " ", Numbers: 1}
	if got := table.String(); got != "" {
		t.Errorf("an empty table is %q", got)
	}
	table.Add("NAME", "LAG")
	table.Add("é\tb\n", "1,000")
	table.Add("short")
	if got, want := table.String(), " NAME      LAG\n é\\tb\\n  1,000\n short\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
