package device

import (
	"testing"

	"github.com/cmrelay/cmrelay/internal/kafka/follow"
)

// A power cut takes checkpoints from the losses topic too, so its note may land below the end that an earlier load saw.
func TestOnlyALoadThatBeganAfterATruncationClearsIt(t *testing.T) {
	lost := lossMark{mark: mark{Since: 5000}, Note: follow.Position{TopicID: "a", Offset: 90}, Truncated: true}
	end := follow.Position{TopicID: "a", Offset: 100}
	if earlier, later := lost.isBefore(end, 4000), lost.isBefore(end, 6000); earlier || !later {
		t.Errorf("an earlier load clears it: %t; a later one: %t", earlier, later)
	}
}
