package overview

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/admin/deadletters"
	"github.com/cmrelay/cmrelay/internal/admin/diagnose"
	"github.com/cmrelay/cmrelay/internal/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/loss"
	"github.com/cmrelay/cmrelay/internal/settings"
)

const (
	surveyInterval = 3 * time.Second
	// surveyWait is how long a page waits for the brokers, which may be the very trouble that it must show.
	surveyWait   = 700 * time.Millisecond
	shownLetters = 10
)

// survey is what only the brokers know of the whole cluster.
type survey struct {
	At          time.Time
	Err         error
	Stages      []diagnose.Stage
	Suspensions []delivery.Suspension
	Letters     []letter // newest first
	Losses      []string
}

type letter struct {
	ID, Cause, Key, Client, Source, Detail string
	Time                                   time.Time
}

// surveyor asks the brokers only while somebody looks, and once for all who do.
type surveyor struct {
	cfg    settings.Config
	mu     sync.Mutex
	last   survey
	asking chan struct{} // closed when the answer is there; nil while none is awaited
}

func (s *surveyor) latest() survey {
	s.mu.Lock()
	age := time.Since(s.last.At)
	if s.asking == nil && age > surveyInterval {
		s.asking = make(chan struct{})
		go s.ask()
	}
	asking := s.asking
	s.mu.Unlock()
	if age > 3*surveyInterval {
		select {
		case <-asking:
		case <-time.After(surveyWait):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.last.At) > 3*surveyInterval {
		return survey{Err: errors.New("the brokers have not answered yet")}
	}
	return s.last
}

func (s *surveyor) ask() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	var found survey
	if found.Stages, found.Err = diagnose.Stages(ctx, s.cfg); found.Err == nil {
		found.Suspensions, found.Err = admin.ReadSuspensions(ctx, s.cfg)
	}
	if found.Err == nil {
		// A transaction's marker takes an offset too.
		found.Err = deadletters.Each(ctx, s.cfg, deadletters.Selection{Range: records.Range{Last: 2 * shownLetters}}, func(l deadletters.Letter) error {
			found.Letters = slices.Insert(found.Letters, 0, letter{l.ID, string(l.Cause), string(l.Record.Key), l.Client, l.Source, l.Detail, l.Record.Timestamp})
			return nil
		})
	}
	losses, err := admin.ReadLosses(ctx, s.cfg)
	found.Losses, found.Err = loss.Summary(losses, s.cfg.Names), cmp.Or(found.Err, err)
	found.At, found.Letters = time.Now(), found.Letters[:min(shownLetters, len(found.Letters))]
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.asking)
	s.last, s.asking = found, nil
}
