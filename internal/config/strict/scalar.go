package strict

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
)

var (
	durationType = reflect.TypeFor[time.Duration]()
	textType     = reflect.TypeFor[encoding.TextUnmarshaler]()
)

func isText(t reflect.Type) bool { return reflect.PointerTo(t).Implements(textType) }

// SetScalar parses text into a value, alike for YAML, variables and flags.
// Its own errors do not repeat the text, which may be a secret put in the wrong place.
func SetScalar(value reflect.Value, text string, enum []string) error {
	trimmed := strings.TrimSpace(text)
	if len(enum) > 0 {
		canonical, ok := matchFold(trimmed, enum)
		if !ok {
			return fmt.Errorf("must be one of %s%s", strings.Join(enum, ", "), Suggestion(trimmed, enum))
		}
		text, trimmed = canonical, canonical
	}
	switch {
	case isText(value.Type()):
		return value.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
	case value.Type() == durationType:
		duration, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(trimmed, " ", "")))
		if err != nil || duration < 0 {
			return errors.New("must be a length of time with a unit, such as 250ms, 30s or 15m")
		}
		value.SetInt(int64(duration))
	case value.Kind() == reflect.String:
		value.SetString(text)
	case value.Kind() == reflect.Bool:
		switch strings.ToLower(trimmed) {
		case "true", "yes", "on", "1":
			value.SetBool(true)
		case "false", "no", "off", "0":
			value.SetBool(false)
		default:
			return errors.New("must be true or false")
		}
	case value.CanInt():
		number, err := strconv.ParseInt(trimmed, 10, value.Type().Bits())
		if errors.Is(err, strconv.ErrRange) {
			return fmt.Errorf("must be a whole number, at most %d", int64(math.MaxInt64)>>(64-value.Type().Bits()))
		} else if err != nil {
			return errors.New("must be a whole number, in digits alone")
		}
		value.SetInt(number)
	case value.CanUint():
		number, err := strconv.ParseUint(trimmed, 10, value.Type().Bits())
		if err != nil {
			return fmt.Errorf("must be a whole number from 0 to %d", uint64(math.MaxUint64)>>(64-value.Type().Bits()))
		}
		value.SetUint(number)
	case value.CanFloat():
		number, err := strconv.ParseFloat(trimmed, value.Type().Bits())
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			return errors.New("must be a number, such as 0.5")
		}
		value.SetFloat(number)
	default:
		panic("strict: cannot decode into " + value.Type().String())
	}
	return nil
}
