package kafka

import "testing"

func TestACommitsMetadataKeepsItsFormat(t *testing.T) {
	const pointer, stored = "cmrelay-held/1/12/0000beef", "cmrelay-held/1/12/0000beef 1/120/1769846400000/7"
	whole := Commit{Bookmark: Bookmark{Next: 120, Epoch: 3, Time: 1769846400000}, Shift: 7, Metadata: pointer, Whole: true}
	if got := *whole.FullMetadata(); got != stored {
		t.Errorf("it is now written as %q", got)
	}
	for name, c := range map[string]struct {
		metadata string
		want     Commit
	}{
		"a worker's":           {stored, whole},
		"ecf11e5's":            {pointer, Commit{Bookmark: At(120), Metadata: pointer}},
		"a tool's":             {"", Commit{Bookmark: At(120)}},
		"of a mirrored offset": {stored, Commit{Bookmark: At(90), Metadata: pointer}},
	} {
		if got := ParseCommit(c.want.Next, c.want.Epoch, c.metadata); got != c.want {
			t.Errorf("%s reads as %+v", name, got)
		}
	}
}
