package ncmp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strconv"

	"github.com/cmrelay/cmrelay/internal/yang/modules"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// devicesPerTry is how many of a tag's devices are asked in one try, as some may not be ready.
const devicesPerTry = 5

// ErrUnusable is for an answer that would be no better if it were asked for again.
var ErrUnusable = errors.New("cmrelay can't use NCMP's answer")

// Schemas fetches the schema of each module set tag that has none. One goroutine at a time may use it.
type Schemas struct {
	Client *Client
	Known  Known
	// Store returns once the tag has a schema, and keeps one that has come meanwhile. It may return ErrUnusable.
	Store func(ctx context.Context, tag string, outline schema.Outline) error
	Log   *slog.Logger

	retries retries[string]
	broken  map[string]bool
}

// Fetch tries those of the tags whose turn it is. A module set that is broken is reported once, and then left alone.
func (s *Schemas) Fetch(ctx context.Context, tags []string) {
	if s.retries == nil {
		s.retries, s.broken = retries[string]{}, map[string]bool{}
	}
	for _, tag := range tags {
		if s.broken[tag] || !s.retries.due(tag) {
			continue
		}
		switch err := s.fetch(ctx, tag); {
		case ctx.Err() != nil:
			return
		case err == nil:
			delete(s.retries, tag)
			s.Log.Info("fetched a schema from NCMP", "tag", tag)
		case errors.Is(err, ErrUnusable) || errors.Is(err, errTooLarge):
			s.broken[tag] = true
			s.Log.Error("a module set gives no schema: mend its modules, and add them with cmrelay schema add --tag", "tag", tag, "error", err)
		default:
			s.Log.Warn("a schema was not fetched from NCMP", "tag", tag, "error", err, "retry_in", s.retries.failed(tag).String())
		}
	}
}

func (s *Schemas) fetch(ctx context.Context, tag string) error {
	set, err := s.moduleSet(ctx, tag)
	if err != nil {
		return err
	}
	var texts []string
	for _, module := range set {
		texts = append(texts, module.Text)
	}
	outline, err := modules.Parse(texts...)
	if err == nil {
		_, err = schema.New(outline)
	}
	if err != nil {
		return fmt.Errorf("%w: %.2000s", ErrUnusable, withModuleNames(err.Error(), set))
	}
	return s.Store(ctx, tag, outline)
}

// moduleSet takes the modules of any device that is ready. One that is being registered or upgraded has none, or
// those of another tag.
func (s *Schemas) moduleSet(ctx context.Context, tag string) ([]Module, error) {
	failure, tried := errors.New("no device with that tag is ready"), 0
	for handle, facts := range s.Known.Devices() {
		if facts.ModuleSetTag != tag {
			continue
		}
		var set []Module
		found, err := s.Client.Device(ctx, handle)
		if err == nil && found.State.Name == "READY" && found.ModuleSetTag != nil && *found.ModuleSetTag == tag {
			if set, err = s.Client.Modules(ctx, handle); err == nil && len(set) > 0 {
				return set, nil
			}
		}
		if err != nil {
			failure = err
		}
		if tried++; tried == devicesPerTry || errors.Is(err, errTooLarge) {
			break
		}
	}
	return nil, failure
}

// numberedFile is what modules.Parse calls a text.
var numberedFile = regexp.MustCompile(`\b(\d+)\.yang\b`)

func withModuleNames(message string, set []Module) string {
	return numberedFile.ReplaceAllStringFunc(message, func(file string) string {
		if n, _ := strconv.Atoi(numberedFile.FindStringSubmatch(file)[1]); n >= 1 && n <= len(set) {
			return set[n-1].Name + ".yang"
		}
		return file
	})
}
