package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

func text(into *string) func(string) error {
	return func(text string) error {
		*into = text
		return nil
	}
}

func parsed[T any](into *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*into, err = parse(text)
		return err
	}
}

// boolean takes the words that Spring does.
func boolean(into *bool) func(string) error {
	return func(text string) error {
		switch strings.ToLower(text) {
		case "true", "yes", "on", "1":
			*into = true
		case "false", "no", "off", "0":
			*into = false
		default:
			return errors.New("use true or false")
		}
		return nil
	}
}

func integer(into *int, least, most int) func(string) error {
	return func(text string) (err error) {
		if *into, err = strconv.Atoi(text); err != nil || *into < least || *into > most {
			return fmt.Errorf("use a whole number from %d to %d", least, most)
		}
		return nil
	}
}

func duration(into *time.Duration) func(string) error { return durationUpTo(into, 1) }

func durationUpTo(into *time.Duration, hours int) func(string) error {
	return func(text string) (err error) {
		if *into, err = time.ParseDuration(text); err != nil || *into < 100*time.Millisecond || *into > time.Duration(hours)*time.Hour {
			return fmt.Errorf("use a time from 100ms to %dh, with its unit, as in 10s", hours)
		}
		return nil
	}
}

// intervalOrOff leaves zero for off.
func intervalOrOff(into *time.Duration) func(string) error {
	return func(text string) (err error) {
		if *into = 0; text == "" || text == "0" || strings.EqualFold(text, "off") {
			return nil
		}
		if *into, err = time.ParseDuration(text); err != nil || *into != 0 && *into < time.Second {
			return errors.New("use off, or a time of at least 1s with its unit, as in 24h")
		}
		return nil
	}
}

// batchInterval leaves zero for the default, which depends on the mode.
func batchInterval(into *time.Duration) func(string) error {
	return func(text string) (err error) {
		if *into = 0; text == "" {
			return nil
		}
		if *into, err = time.ParseDuration(text); err != nil || *into < time.Millisecond || *into > time.Second {
			return errors.New("use a time from 1ms to 1s, with its unit, as in 20ms")
		}
		return nil
	}
}

func choice(into *string, choices ...string) func(string) error {
	return func(text string) error {
		if *into = strings.ToLower(text); !slices.Contains(choices, *into) {
			return fmt.Errorf("use one of %s", strings.Join(choices, ", "))
		}
		return nil
	}
}

func logLevel(into *slog.Level) func(string) error {
	return func(text string) error {
		if into.UnmarshalText([]byte(text)) != nil {
			return errors.New("use one of debug, info, warn, error")
		}
		return nil
	}
}

func address(into *string) func(string) error {
	return func(text string) error {
		*into = text
		return checkAddress(text)
	}
}

func checkAddress(address string) error {
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return errors.New("write an address as HOST:PORT")
	}
	return nil
}

func commaList(text string) []string {
	return strings.Fields(strings.ReplaceAll(text, ",", " "))
}

func brokers(into *[]string) func(string) error {
	return func(text string) error {
		for _, broker := range commaList(text) {
			// Java's clients allow a listener's name in front, and ignore it.
			if _, address, found := strings.Cut(broker, "://"); found {
				broker = address
			}
			if !strings.Contains(broker, ":") {
				broker += ":9092"
			}
			if err := checkAddress(broker); err != nil {
				return err
			}
			*into = append(*into, broker)
		}
		if len(*into) == 0 {
			return errors.New("name a broker, as HOST:PORT")
		}
		return nil
	}
}

func roles(into *Roles) func(string) error {
	return func(text string) error {
		wrong := errors.New("use one or more of subscriptions, forward, cache")
		known := map[string]*bool{"subscriptions": &into.Subscriptions, "forward": &into.Forward, "cache": &into.Cache}
		for _, name := range commaList(strings.ToLower(text)) {
			if known[name] == nil {
				return wrong
			}
			*known[name] = true
		}
		if *into == (Roles{}) {
			return wrong
		}
		return nil
	}
}

func listKeys(into *path.ListKeys) func(string) error {
	// A space or ';' separates lists, but a space beside a comma or '=' is within one.
	tidy := strings.NewReplacer(" = ", "=", ", ", ",", ";", " ")
	return func(text string) (err error) {
		*into, err = path.ParseListKeys(strings.Fields(tidy.Replace(text)))
		return err
	}
}

func stateDir(into *string) func(string) error {
	return func(text string) error {
		if *into = text; text == "" {
			cache, err := os.UserCacheDir()
			if err != nil { // a container's user often has no home
				cache = os.TempDir()
			}
			*into = filepath.Join(cache, "cmrelay")
		}
		return nil
	}
}
