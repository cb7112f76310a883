package spring

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const onProfile = "spring.config.activate.on-profile"

// AddFile reads a YAML file, and then the active profiles' files that lie beside it. A later document overrides an earlier
// one, unless it is for a profile that isn't active.
func (p *Properties) AddFile(path string) error {
	documents, err := readFile(path, 0)
	if err != nil {
		return err
	}
	// Only the documents that count for every profile can say which are active.
	conditional := false
	for _, d := range documents {
		if _, found := d.find(onProfile); found {
			conditional = true
			continue
		}
		for _, e := range d {
			p.file[canonical(e.Name)] = e
		}
	}
	profiles, err := p.activeProfiles()
	if err != nil && conditional {
		return err
	} else if err != nil {
		p.Warn("no profile's file is read: %v", err)
	}
	for i, file := range p.profileFiles(path, profiles) {
		more, err := readFile(file, i+1)
		if err != nil {
			return err
		}
		documents = append(documents, more...)
	}
	for _, d := range documents {
		if active, err := p.isActive(d, profiles); err != nil {
			return err
		} else if active {
			for _, e := range d {
				p.keys, p.file[canonical(e.Name)] = append(p.keys, e.Key), e
			}
		}
	}
	return nil
}

// activeProfiles lists the profiles in Spring's order, in which a later one overrides an earlier one.
func (p *Properties) activeProfiles() (profiles []string, err error) {
	listed := func(name string) []string {
		value, failure := p.Lookup("spring.profiles." + name)
		if err = cmp.Or(err, failure); value == nil {
			return nil
		}
		return strings.Fields(strings.ReplaceAll(value.Text, ",", " "))
	}
	pending := append(listed("include"), listed("active")...)
	if len(pending) == 0 {
		pending = listed("default")
	}
	if len(pending) == 0 && err == nil {
		pending = []string{"default"}
	}
	for len(pending) > 0 {
		profile := pending[0]
		if pending = pending[1:]; !slices.Contains(profiles, profile) {
			profiles, pending = append(profiles, profile), append(listed("group."+profile), pending...)
		}
	}
	if err != nil {
		return nil, err
	}
	return profiles, nil
}

// profileFiles lists the profiles' files that exist. For application.yml they are application-<profile>.yml.
func (p *Properties) profileFiles(path string, profiles []string) (files []string) {
	if path == "-" {
		return nil
	}
	folder, name := filepath.Split(path)
	stem := strings.TrimSuffix(name, filepath.Ext(name))
	for _, profile := range profiles {
		// Where a profile has both, Spring lets .yml override .yaml.
		for _, extension := range []string{".yaml", ".yml", ".properties"} {
			own, usual := folder+stem+"-"+profile+extension, folder+"application-"+profile+extension
			switch {
			case exists(own) && extension == ".properties":
				p.Warn("%s is not read: write its properties as YAML, in %s-%s.yml", own, stem, profile)
			case exists(own):
				files = append(files, own)
			case exists(usual) && usual != path:
				p.Warn("%s is not read, because it belongs to application.yml: name that in --config, or call it %s-%s.yml", usual, stem, profile)
			}
		}
	}
	return files
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (p *Properties) isActive(d document, active []string) (bool, error) {
	condition, found := d.find(onProfile)
	if !found {
		return true, nil
	}
	profiles, err := p.value(condition, ",")
	if err != nil {
		return false, err
	}
	if strings.ContainsAny(profiles.Text, "&|()") {
		return false, fmt.Errorf("%s: profile expressions are not supported: list the profiles' names", condition.Place)
	}
	return slices.ContainsFunc(strings.Split(profiles.Text, ","), func(profile string) bool {
		profile, negated := strings.CutPrefix(strings.TrimSpace(profile), "!")
		return slices.Contains(active, profile) != negated
	}), nil
}
