package importer

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
)

// Each reader here takes a key that may be nil. Where it has no value to return, the key has been given the reason.

func noValue(names []string) string {
	return spring.Placeholders(names) + " has no value; give it with --set or --env"
}

// resolve allows placeholders with no value.
func (im *importer) resolve(k *key) (spring.Value, bool) {
	if k == nil || k.reason != "" {
		return spring.Value{}, false
	}
	value, err := im.env.Resolve(k.Value)
	if err != nil {
		k.leave(err.Error())
	} else if value.Defaulted != nil {
		k.note("this is the default in " + spring.Placeholders(value.Defaulted) + "; if the application is given a value, pass it with --set or --env")
	}
	return value, err == nil
}

// untrimmed may return an empty text.
func (im *importer) untrimmed(k *key) (string, bool) {
	value, ok := im.resolve(k)
	if ok && value.Missing != nil {
		k.leave(noValue(value.Missing))
		return "", false
	}
	return value.Text, ok
}

func (im *importer) text(k *key) (string, bool) {
	return parsed(im, k, "", func(text string) (string, bool) { return text, true })
}

func parsed[T any](im *importer, k *key, kind string, parse func(string) (T, bool)) (value T, ok bool) {
	text, ok := im.untrimmed(k)
	if text = strings.TrimSpace(text); ok && text == "" {
		k.leave("it is empty")
		return value, false
	}
	if ok && len(text) > 1 && strings.ContainsAny(text[:1], `"'`) && text[0] == text[len(text)-1] {
		k.leave("Spring takes its quotes as part of the value; remove them")
		return value, false
	}
	if ok {
		if value, ok = parse(text); !ok {
			k.leave("it is not " + kind)
		}
	}
	return value, ok
}

func (im *importer) boolean(k *key) (value, ok bool) {
	return parsed(im, k, "true or false", func(text string) (bool, bool) {
		switch strings.ToLower(text) {
		case "true":
			return true, true
		case "yes", "on", "1":
			// Ribbon takes these as false.
			return true, k.family != ribbon
		case "false", "no", "off", "0":
			return false, true
		}
		return false, false
	})
}

// is reports whether a key is given, with this value.
func (im *importer) is(k *key, wanted bool) bool {
	value, ok := im.boolean(k)
	return ok && value == wanted
}

func (im *importer) count(k *key) (int, bool) { return im.number(k, "a whole number") }

// span reads a plain number of some unit, which is all that Ribbon, Feign and Eureka take.
func (im *importer) span(k *key, unit time.Duration) (time.Duration, bool) {
	kind := "a whole number of milliseconds"
	if unit == time.Second {
		kind = "a whole number of seconds"
	}
	number, ok := im.number(k, kind)
	return time.Duration(number) * unit, ok
}

func (im *importer) number(k *key, kind string) (int, bool) {
	return parsed(im, k, kind+" from 0 to 2147483647", func(text string) (int, bool) {
		number, err := strconv.ParseInt(text, 10, 32)
		return int(number), err == nil && number >= 0
	})
}

var (
	simpleDuration = regexp.MustCompile(`^\d+(ns|us|ms|s|m|h|d)?$`)
	isoDuration    = regexp.MustCompile(`^p(?:(\d+)d)?(?:t((?:\d+h)?(?:\d+m)?(?:\d+(?:\.\d+)?s)?))?$`)
)

// duration reads a java.time.Duration as Spring binds one: 30s, PT30S, or a number of milliseconds.
func (im *importer) duration(k *key) (time.Duration, bool) {
	return parsed(im, k, "a length of time, such as 500ms, 30s or PT1M", func(text string) (time.Duration, bool) {
		text = strings.ToLower(text)
		var days, rest string
		if iso := isoDuration.FindStringSubmatch(text); iso != nil {
			days, rest = iso[1], iso[2]
		} else if simple := simpleDuration.FindStringSubmatch(text); simple == nil {
			return 0, false
		} else if simple[1] == "d" {
			days = strings.TrimSuffix(text, "d")
		} else if rest = text; simple[1] == "" {
			rest += "ms"
		}
		if days != "" {
			number, err := strconv.ParseUint(days, 10, 16)
			if err != nil {
				return 0, false
			}
			rest += strconv.FormatUint(number*24, 10) + "h"
		}
		duration, err := time.ParseDuration(rest)
		return duration, err == nil
	})
}
