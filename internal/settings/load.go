package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/onap/spring"
)

const (
	// keyPrefix lets our keys stand apart, in a file shared with NCMP.
	keyPrefix     = "cmrelay."
	defaultSource = "default"
)

// Sources is where settings come from, in order of precedence.
type Sources struct {
	Flags   map[string]string // those given, by setting
	Environ []string
	File    string // if empty, the one that CMRELAY_CONFIG names, if any
}

// Effective is a setting's value, and where that came from.
type Effective struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Source string `json:"source"`
}

// Load reads and checks every setting. It reports all bad values together.
func Load(from Sources) (*Settings, error) {
	properties, err := readProperties(from)
	if err != nil {
		return nil, err
	}
	s := new(Settings)
	var faults []error
	for _, setting := range s.table() {
		value, err := setting.find(from.Flags, properties)
		if err == nil && setting.opens != nil && value.Defaulted && s.effective(setting.Name+"-file").Value == "" {
			properties.Warn("%s has no effect: a placeholder's default is no secret, so it opens no page. Set %s", value.Source, setting.Variable())
			value, setting.opens.defaulted = &spring.Value{Source: defaultSource}, true
		}
		if err == nil {
			err = s.apply(setting, value)
		}
		// Two settings may come from one bad property.
		if err != nil && !slices.ContainsFunc(faults, func(known error) bool { return known.Error() == err.Error() }) {
			faults = append(faults, err)
		}
	}
	if len(faults) == 0 {
		faults = append(faults, s.Names.Check(), s.checkPlugins(), s.secureWithTLS(), s.secureWithSASL(), s.secureHTTP(), s.checkNCMP())
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	s.showPasswordFiles()
	s.Connection.ClientID, s.Warnings = kafka.ClientID, properties.Warnings()
	return s, nil
}

func readProperties(from Sources) (*spring.Properties, error) {
	properties, err := spring.New(from.Environ)
	if err != nil {
		return nil, err
	}
	path := from.File
	if variable := properties.Env("CMRELAY_CONFIG"); path == "" && variable != nil {
		path = variable.Text
	}
	if path != "" {
		if err := properties.AddFile(path); err != nil {
			return nil, err
		}
	}
	for _, name := range []string{"import", "location", "additional-location", "name"} {
		if value, _ := properties.Lookup("spring.config." + name); value != nil && value.Text != "" {
			properties.Warn("%s has no effect: only the file of --config and its profiles' files are read", value.Source)
		}
	}
	var faults []error
	table := Table()
	for _, key := range properties.Keys() {
		if !isMistake(key, table) {
			continue
		}
		mistake := fmt.Errorf("%s: %q is not a setting: the keys are the flags of cmrelay run, without the leading dashes", key.Place, key.Name)
		if key.Layer == 0 {
			faults = append(faults, mistake)
		} else { // Nobody named this source to cmrelay, and it may have been written for NCMP alone.
			properties.Warn("%v", mistake)
		}
	}
	return properties, errors.Join(faults...)
}

// isMistake reports whether an unknown key is a mistake in cmrelay's settings. The file may also hold many keys of
// NCMP's, which are ignored. Those are recognized by being nested in sections.
func isMistake(key spring.Key, table []Setting) bool {
	name, prefixed := strings.CutPrefix(key.Name, keyPrefix)
	section, _, nested := strings.Cut(name, ".")
	switch {
	case slices.ContainsFunc(table, func(s Setting) bool { return spring.SameName(s.Name, name) }):
		return false
	case prefixed:
		return true
	case section == "ncmp" && nested: // NCMP has this section too.
		return false
	case nested:
		return slices.ContainsFunc(table, func(s Setting) bool { return strings.HasPrefix(s.Name+"-", section+"-") })
	}
	// Spring Boot has two keys outside a section, and ONAP's Helm chart has one.
	return !key.Empty && !slices.Contains([]string{"debug", "trace", "permit-uri"}, name)
}

func (s Setting) find(flags map[string]string, p *spring.Properties) (*spring.Value, error) {
	given := func(v *spring.Value) bool { return v != nil && (v.Text != "" || s.mayBeEmpty) }
	if text, found := flags[s.Name]; found {
		return &spring.Value{Text: text, Source: "--" + s.Name}, nil
	}
	if ours := p.Env(s.Variable()); given(ours) {
		return ours, nil
	}
	var theirs *spring.Value
	// An error in NCMP's property counts only if none of cmrelay's own sources gives the setting.
	var onapErr error
	if s.onap.find != nil {
		theirs, onapErr = s.onap.find(p)
	}
	var ours *spring.Value
	var err error
	for ours, err = range p.Values(cmp.Or(s.Separator, ","), keyPrefix+s.Name, s.Name) {
		if err != nil || given(ours) {
			break
		}
	}
	if given(theirs) && theirs.FromEnv && (!given(ours) || !ours.FromEnv) {
		return theirs, nil
	}
	if err != nil || given(ours) {
		return ours, err
	}
	if given(theirs) || onapErr != nil {
		return theirs, onapErr
	}
	return &spring.Value{Text: s.Default, Source: defaultSource}, nil
}

func (s *Settings) apply(setting Setting, value *spring.Value) error {
	text, shown := value.Text, "(hidden)"
	if !setting.secret || text == "" {
		text = strings.TrimSpace(text)
		shown = text
	}
	s.Effective = append(s.Effective, Effective{setting.Name, shown, value.Source})
	if err := setting.set(text); err != nil {
		return fmt.Errorf("%s: %q is not valid: %w", value.Source, shown, err)
	}
	return nil
}

func (s *Settings) effective(name string) *Effective {
	return &s.Effective[slices.IndexFunc(s.Effective, func(e Effective) bool { return e.Name == name })]
}

// Logger logs to w at the set level, in the set format.
func (s *Settings) Logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: s.LogLevel}
	if s.LogFormat == "text" {
		return slog.New(slog.NewTextHandler(w, options))
	}
	return slog.New(slog.NewJSONHandler(w, options))
}
