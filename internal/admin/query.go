package admin

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/registry"
)

// A list holds DefaultLimit items unless more are asked for, and never over MaxLimit.
const (
	DefaultLimit = 100
	MaxLimit     = 10_000
)

func limitOf(query url.Values) (int, error) {
	if !query.Has("limit") {
		return DefaultLimit, nil
	}
	limit, err := strconv.Atoi(query.Get("limit"))
	if err != nil || limit < 1 || limit > MaxLimit {
		return 0, jsonapi.BadRequest("limit must be a number from 1 to %d", MaxLimit)
	}
	return limit, nil
}

func durationOf(query url.Values, name string, unset time.Duration) (time.Duration, error) {
	if !query.Has(name) {
		return unset, nil
	}
	duration, err := time.ParseDuration(query.Get(name))
	if err != nil || duration < 0 {
		return 0, jsonapi.BadRequest("%s must be a duration such as 10s", name)
	}
	return duration, nil
}

func searchOf(query url.Values) string {
	return strings.ToLower(strings.TrimSpace(query.Get("search")))
}

func keyOf(query url.Values) (registry.Key, error) {
	if query.Get("app") == "" || query.Get("id") == "" {
		return registry.Key{}, jsonapi.BadRequest("name an instance with app and id")
	}
	return registry.NewKey(query.Get("app"), query.Get("id")), nil
}

// KeyQuery names an instance in a query.
func KeyQuery(key registry.Key) url.Values { return url.Values{"app": {key.App}, "id": {key.ID}} }

// first cuts a list to a limit, and is never nil, so that JSON has an array.
func first[T any](items []T, limit int) []T {
	if items == nil {
		return []T{}
	}
	return items[:min(len(items), limit)]
}

// Longest asks for the longest page.
func Longest(query url.Values) url.Values {
	query.Set("limit", strconv.Itoa(MaxLimit))
	return query
}

// GetAll follows a list through its pages. The result is never nil, so that JSON has an array.
func GetAll[Page, Item any](ctx context.Context, servers jsonapi.Servers, route string, query url.Values, open func(Page) (items []Item, next string)) ([]Item, error) {
	all := []Item{}
	for {
		page, err := jsonapi.CallAny[Page](ctx, servers, http.MethodGet, route, Longest(query))
		if err != nil {
			return nil, err
		}
		items, next := open(page)
		if all = append(all, items...); next == "" {
			return all, nil
		}
		query.Set("after", next)
	}
}
