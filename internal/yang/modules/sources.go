package modules

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// source is the text of one file.
type source struct{ path, text string }

// finder collects the files below some paths.
type finder struct {
	files   []string
	seen    map[string]bool // by real path, since links may lead to a place twice, or in a cycle
	entries int
	bytes   int64
}

func findFiles(paths []string) ([]string, error) {
	f := finder{seen: map[string]bool{}}
	for _, path := range paths {
		if err := f.add(path); err != nil {
			return nil, err
		}
	}
	if len(f.files) == 0 && len(paths) > 0 {
		return nil, fmt.Errorf("there is no .yang file in %s", strings.Join(paths, ", "))
	}
	return f.files, nil
}

func (f *finder) add(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() && !info.Mode().IsRegular() { // A pipe could keep us waiting for ever.
		return fmt.Errorf("%s is neither a plain file nor a folder", path)
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil || f.seen[resolved] {
		return err
	}
	f.seen[resolved] = true
	if info.IsDir() {
		return f.addFolder(path)
	}
	f.files, f.bytes = append(f.files, path), f.bytes+info.Size()
	switch {
	case info.Size() > maxFileBytes:
		return fmt.Errorf("%s is larger than the limit of %d MiB", path, maxFileBytes>>20)
	case f.bytes > maxTotalBytes:
		return fmt.Errorf("%s: the files together are larger than the limit of %d MiB", path, maxTotalBytes>>20)
	case len(f.files) > maxFiles:
		return fmt.Errorf("%s: there are more than the limit of %d files", path, maxFiles)
	}
	return nil
}

func (f *finder) addFolder(folder string) error {
	names, err := readNames(folder, maxFolderEntries+1)
	if err != nil {
		return err
	}
	if f.entries += len(names); f.entries > maxFolderEntries {
		return fmt.Errorf("%s: the folders have more than the limit of %d entries", folder, maxFolderEntries)
	}
	for _, name := range names {
		// Editors' locks, macOS's "._" files and a mounted ConfigMap's older versions are all hidden.
		if strings.HasPrefix(name, ".") {
			continue
		}
		path := filepath.Join(folder, name)
		if strings.EqualFold(filepath.Ext(name), ".yang") || isFolder(path) {
			if err := f.add(path); err != nil {
				return err
			}
		}
	}
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func readNames(folder string, limit int) ([]string, error) {
	file, err := os.Open(folder)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	names, err := file.Readdirnames(limit)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	slices.Sort(names)
	return names, nil
}

// readText follows a byte order mark. It lets invalid UTF-8 pass, since a description in Latin-1 does no harm.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	var text strings.Builder
	if info, err := file.Stat(); err == nil {
		text.Grow(int(min(info.Size(), maxFileBytes)))
	}
	_, err = io.Copy(&text, transform.NewReader(io.LimitReader(file, maxFileBytes), unicode.BOMOverride(transform.Nop)))
	return text.String(), err
}
