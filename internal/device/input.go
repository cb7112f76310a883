package device

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
)

// Tree names one cm-handle's cached data. Each epoch has rows of its own, so nothing of one tree can show in the next.
type Tree struct {
	Handle string `json:"handle"`
	Epoch  int64  `json:"epoch"`
}

func handlePrefix(handle string) string { return url.QueryEscape(handle) + "/" }

// key is that of the tree's progress row, and starts those of all its other rows.
func (t Tree) key() string { return handlePrefix(t.Handle) + strconv.FormatInt(t.Epoch, 10) + "/" }

// TreeOf names the tree that a row of the cache table belongs to.
func TreeOf(key string) (Tree, bool) {
	escaped, rest, _ := strings.Cut(key, "/")
	digits, _, _ := strings.Cut(rest, "/")
	handle, _ := url.QueryUnescape(escaped)
	epoch, _ := strconv.ParseInt(digits, 10, 64)
	cached := Tree{handle, epoch}
	return cached, strings.HasPrefix(key, cached.key())
}

// Input says what a record for the cache is: an event, a device's whole data, a request to verify it, or a question
// or an answer between owners. An earlier release also wrote some that are none of these, which mean nothing now.
type Input struct {
	Tree
	Event *stream.Origin `json:"event,omitempty"`
	// Synced lists the clients that the forwarder has given no copy of the event, and left to the owner. It is sorted.
	Synced []string `json:"synced,omitempty"`
	// TooLarge marks an event that comes without its key, value and headers.
	TooLarge bool `json:"tooLarge,omitempty"`

	Load bool `json:"load,omitempty"`
	// Since is the offset of the cache's input from which events go on top of a load.
	Since int64 `json:"since,omitempty"`
	Basis Basis `json:"basis,omitzero"`

	// Verify is the id of a request to read the device again.
	Verify string `json:"verify,omitempty"`

	Question *question `json:"question,omitempty"`
	Answer   *answer   `json:"answer,omitempty"`
}

// Format gives the versions in which it is stored. A release that reads only version 1 stops at what it would drop unseen.
func (i Input) Format() versioned.Format {
	if i.Synced != nil || i.Verify != "" || i.Question != nil || i.Answer != nil {
		return versioned.Format{Version: 2, Latest: 2}
	}
	return versioned.Format{Version: 1, Latest: 2}
}

// Basis says which reasons for doubt a load's data is sure to be newer than.
type Basis struct {
	// Began is when the read of the device began. An event from before Until may be in the data already.
	Began int64 `json:"began"`
	Until int64 `json:"until"`
	// The rest is as it was when the read began: the end of the losses topic, the device's last upgrade, and the last
	// request to verify it.
	Losses   follow.Position `json:"losses"`
	Upgraded int64           `json:"upgraded,omitempty"`
	Verify   string          `json:"verify,omitempty"`
}
