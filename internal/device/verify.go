package device

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/yang/difference"
)

// A request to verify a device goes to its owner as input, and waits in the tree's row for a load that began after it.
// So it is paced with all other loads, and outlasts the owner. The answer goes where those to reads go.

const (
	// maxVerifyRequests is how many may wait for one device. One more takes the place of the oldest.
	maxVerifyRequests = 8
	// verifyAgain is when the unanswered are sent again. One may have ended with its tree, or its answer with its owner.
	verifyAgain = 30 * time.Second
)

// Verified is what a load has found, or why there was none.
type Verified struct {
	Handle string `json:"cmHandle"`
	// Was is the tree's state before the load, and State that after it.
	Was   State `json:"was,omitempty"`
	State State `json:"state,omitempty"`
	// Edits lead from the cached tree to the device's, and have old values. TooLarge is set in place of too many.
	Edits    json.RawMessage `json:"edits,omitempty"`
	TooLarge bool            `json:"tooLarge,omitempty"`
	Error    string          `json:"error,omitempty"`
}

// Differs reports whether the cached tree was wrong.
func (v Verified) Differs() bool { return v.Edits != nil || v.TooLarge }

func (p *partition) takeVerify(input Input) {
	d := p.open(input.Handle)
	switch {
	case !d.takes(input):
		p.sendVerified(input.Verify, Verified{Handle: input.Handle, Error: ErrOff.Error()})
	case !p.Loads:
		p.sendVerified(input.Verify, Verified{Handle: input.Handle, Error: "the replica that owns it has no --ncmp-url to read it through"})
	case !slices.Contains(d.progress.Verify, input.Verify):
		waiting := d.progress.Verify
		d.progress.Verify = append(waiting[max(0, len(waiting)+1-maxVerifyRequests):], input.Verify)
		d.storeProgress(p.pending)
	}
}

// answerVerify answers a request and those before it, since the load began after them all.
func (p *partition) answerVerify(d *device, last string, found Verified) {
	answered := slices.Index(d.progress.Verify, last) + 1
	found.Handle = d.tree.Handle
	for _, id := range d.progress.Verify[:answered] {
		p.sendVerified(id, found)
	}
	d.progress.Verify = d.progress.Verify[answered:]
}

func (p *partition) sendVerified(id string, found Verified) {
	value, _ := json.Marshal(found) // The edits are our own JSON.
	p.outgoing = append(p.outgoing, p.answerRecord(id, piece{Last: true}, value))
}

// verified describes a load's whole difference.
func (c *differences) verified() (found Verified, err error) {
	found.Was, found.State = c.was.State, c.statusOf(c.device).State
	whole, err := c.parts.of(&routing.Recipient{Scopes: []difference.Scope{{}}})
	if err != nil {
		return found, err
	}
	found.Edits, err = c.difference.Edits(whole, true, pieceBytes/4)
	if found.TooLarge = errors.Is(err, difference.ErrTooLarge); found.TooLarge {
		return found, nil
	}
	return found, err
}

// Verify has devices read again through NCMP, and reports each one's outcome as it comes.
func (r Reader) Verify(ctx context.Context, handles []string, report func(Verified)) error {
	partitions, err := Partitions(ctx, r.Cluster, r.Names, 0)
	if err != nil {
		return err
	}
	id := rand.Text()
	answers, err := r.answersTo(ctx, id)
	if err != nil {
		return err
	}
	defer answers.Close()
	waiting := map[string]Input{}
	for _, handle := range handles {
		if epoch := r.Subscriptions.DataSync([]byte(handle)); epoch == 0 {
			report(Verified{Handle: handle, Error: ErrOff.Error()})
		} else {
			waiting[handle] = Input{Tree: Tree{handle, epoch}, Verify: id}
		}
	}
	for sent := (time.Time{}); err == nil && len(waiting) > 0; {
		if time.Since(sent) > verifyAgain {
			var requests []*kafka.Record
			for _, input := range waiting {
				requests = append(requests, Encode(r.Names.CacheInput(), partitions, input, nil))
			}
			sent, err = time.Now(), r.Cluster.WriteAll(ctx, kafka.SafeBatchBytes, requests)
			continue
		}
		err = answers.each(ctx, func(_ piece, value []byte) {
			var found Verified
			if json.Unmarshal(value, &found) == nil && waiting[found.Handle].Verify != "" {
				delete(waiting, found.Handle)
				report(found)
			}
		})
	}
	if err != nil {
		return fmt.Errorf("%d of %d devices have no answer yet; their owners go on: %w", len(waiting), len(handles), err)
	}
	return nil
}
