package pages

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/internal/admin/deadletters"
)

// listedLetters bounds the memory of the list, and what its first visit reads.
const listedLetters = 10_000

func (s *Site) deadLetters(v *visit) {
	p := struct {
		Cause, Client, Search string
		Causes                []string
		Recent                deadletters.Recent
		Err                   error
		Rows                  []*deadletters.Summary
		Paging                paging
	}{Cause: v.field("cause"), Client: v.field("client"), Search: v.field("q"), Causes: deadletter.Causes()}
	p.Recent, p.Err = s.letters.latest()
	missed, wanted := deadletters.MissedBy(v.tables, p.Client), needle{text: p.Search}
	for i, l := range slices.Backward(p.Recent.Letters) {
		if (p.Cause == "" || p.Cause == string(l.Cause)) && (p.Client == "" || missed(l)) &&
			(wanted.in(l.Key) || wanted.in(l.Device) || wanted.in(l.Source) || wanted.in(l.Detail)) {
			p.Rows = append(p.Rows, &p.Recent.Letters[i])
		}
	}
	p.Rows, p.Paging = pageOf(v, p.Rows, pageSize)
	v.show("dead-letters", "Dead letters", "dead-letters", p)
}

// readLetter gives the HTTP status that goes with its error.
func (s *Site) readLetter(ctx context.Context, id string) (letter deadletters.Letter, status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	err = deadletters.Each(ctx, s.cfg, deadletters.Selection{IDs: []string{id}}, func(l deadletters.Letter) error {
		letter = l
		return nil
	})
	if errors.Is(err, deadletters.ErrNotFound) {
		return letter, http.StatusNotFound, err
	}
	return letter, http.StatusServiceUnavailable, err
}

func (s *Site) deadLetter(v *visit) {
	v.Still = true
	letter, status, err := s.readLetter(v.request.Context(), v.field("id"))
	if err != nil {
		v.refuse(status, "dead-letters", brief(err.Error()))
		return
	}
	v.show("dead-letters", "Dead letter "+letter.ID, "dead-letter", letter)
}

// deadLetterValue gives the very bytes, in a way that no browser will run.
func (s *Site) deadLetterValue(w http.ResponseWriter, r *http.Request) {
	letter, status, err := s.readLetter(r.Context(), r.FormValue("id"))
	if err != nil {
		http.Error(w, err.Error(), status)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Disposition", `attachment; filename="dead-letter"`)
	_, _ = w.Write(letter.Record.Value)
}
