package ncmp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/yang/modules"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// devicesPerTry is how many of a tag's devices are asked in one try, as some may not be ready.
const devicesPerTry = 5

// ErrUnusable is for an answer that would be no better if it were asked for again.
var ErrUnusable = errors.New("cmrelay can't use NCMP's answer")

// Schemas fetches the schemas that devices lack. Any goroutine may use it.
type Schemas struct {
	Client *Client
	Known  Known
	// Store returns once Known has a schema under a key, and keeps one that has come meanwhile. It may return ErrUnusable.
	Store func(ctx context.Context, key string, outline schema.Outline) error
	Log   *slog.Logger

	// mu is held during a fetch, so that devices with the same modules cause only one.
	mu      sync.Mutex
	retries retries[string]
	broken  map[string]bool // by tag
	// ids has a schema's ID, or inventory.NoModules, by a digest of the modules' names and revisions.
	ids map[[sha256.Size]byte]string
}

func (s *Schemas) lock() (unlock func()) {
	if s.mu.Lock(); s.retries == nil {
		s.retries, s.broken, s.ids = retries[string]{}, map[string]bool{}, map[[sha256.Size]byte]string{}
	}
	return s.mu.Unlock
}

func unusable(err error) bool { return errors.Is(err, ErrUnusable) || errors.Is(err, errTooLarge) }

// Fetch tries those of the tags whose turn it is.
func (s *Schemas) Fetch(ctx context.Context, tags []string) {
	defer s.lock()()
	for _, tag := range tags {
		if !s.retries.due(tag) {
			continue
		}
		if err := s.fetchTag(ctx, tag, func() ([]Module, error) { return s.moduleSet(ctx, tag) }); err != nil && ctx.Err() == nil {
			s.Log.Warn("a schema was not fetched from NCMP", "tag", tag, "error", err, "retry_in", s.retries.failed(tag).String())
		}
	}
}

// fetchTag sees to it that a tag has a schema. A module set that is broken is reported once, and then left alone.
func (s *Schemas) fetchTag(ctx context.Context, tag string, read func() ([]Module, error)) error {
	if s.broken[tag] || s.Known.Schema(tag) != nil {
		return nil
	}
	outline, _, err := compile(read)
	if err == nil {
		err = s.Store(ctx, tag, outline)
	}
	switch {
	case err == nil:
		delete(s.retries, tag)
		s.Log.Info("fetched a schema from NCMP", "tag", tag)
	case unusable(err):
		s.Log.Error("a module set gives no schema: mend its modules, and add them with cmrelay schema add --tag", "tag", tag, "error", err)
		s.broken[tag], err = true, nil
	}
	return err
}

// of sees to it that the schema of a READY device is stored, and gives the device's new inventory.Facts.Modules.
func (s *Schemas) of(ctx context.Context, handle, tag string, row inventory.Device) (string, error) {
	sameTag := tag == row.ModuleSetTag
	switch {
	case tag == schema.DefaultTag:
		return "", nil
	case tag == "":
		return s.own(ctx, handle, row.ModulesUnread, row.Modules, "")
	case s.Known.Schema(tag) == nil:
		defer s.lock()()
		return "", s.fetchTag(ctx, tag, func() ([]Module, error) { return s.Client.Modules(ctx, handle) })
	case sameTag && row.ModulesUnread: // The tag's other devices may still have the old modules.
		tagged := s.idOf(tag)
		id, err := s.own(ctx, handle, true, cmp.Or(row.Modules, tagged), tagged)
		if id == tagged || id == inventory.NoModules {
			id = ""
		}
		return id, err
	case sameTag:
		return row.Modules, nil
	}
	return "", nil
}

func (s *Schemas) idOf(key string) string { return schema.Model{Schema: s.Known.Schema(key)}.ID() }

// own gives the ID of the schema of a device's own modules. It stores that schema, unless its ID is tagged. The
// modules' texts are read only if their names and revisions are new, or if those show nothing of an upgrade.
func (s *Schemas) own(ctx context.Context, handle string, upgraded bool, before, tagged string) (string, error) {
	set, err := s.Client.moduleNames(ctx, handle)
	if err != nil {
		return "", err
	}
	names := make([]string, len(set))
	for i, module := range set {
		names[i] = module.Name + "@" + module.Revision
	}
	slices.Sort(names)
	digest := sha256.Sum256([]byte(strings.Join(names, " ")))
	defer s.lock()()
	stored := func(id string) bool {
		return id == tagged || id == inventory.NoModules || s.idOf(schema.Untagged+id) != ""
	}
	id, known := s.ids[digest]
	if known && stored(id) && (!upgraded || id != before) {
		return id, nil
	}
	outline, id, err := compile(func() ([]Module, error) { return s.Client.Modules(ctx, handle) })
	if err == nil && !stored(id) {
		if err = s.Store(ctx, schema.Untagged+id, outline); err == nil {
			s.Log.Info("fetched a schema from NCMP", "id", id, "cm_handle", handle)
		}
	}
	if unusable(err) {
		s.Log.Error("a device's modules give no schema: mend them, and add them with cmrelay schema add", "cm_handle", handle, "error", err)
		id, err = inventory.NoModules, nil
	}
	if err == nil {
		s.ids[digest] = id
	}
	return id, err
}

func compile(read func() ([]Module, error)) (outline schema.Outline, id string, err error) {
	set, err := read()
	if err != nil {
		return outline, "", err
	} else if len(set) == 0 {
		return outline, "", errors.New("NCMP has no modules of it")
	}
	// NCMP gives them in no order, and equal modules must give an equal ID.
	slices.SortStableFunc(set, func(a, b Module) int { return strings.Compare(a.Name, b.Name) })
	var texts []string
	for _, module := range set {
		texts = append(texts, module.Text)
	}
	var compiled *schema.Schema
	if outline, err = modules.Parse(texts...); err == nil {
		compiled, err = schema.New(outline)
	}
	if err != nil {
		return outline, "", fmt.Errorf("%w: %.2000s", ErrUnusable, withModuleNames(err.Error(), set))
	}
	return outline, compiled.ID, nil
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
		if err == nil && found.State.Name == inventory.Ready && found.ModuleSetTag != nil && *found.ModuleSetTag == tag {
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
