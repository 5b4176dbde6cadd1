package xds

// These keep small what each of many thousand streams holds.

// put makes a map when it is first needed.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// emptied keeps a list's room for the next push, unless a burst has grown it.
func emptied[T any](list []T) []T {
	const mostKept = 32
	if cap(list) > mostKept {
		return nil
	}
	clear(list)
	return list[:0]
}
