package xds

// These keep small what each of many thousand streams holds.

// put makes a map when it is first needed.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// reserve gives an empty map room for so many keys, since growing to thousands moves each of them twice.
func reserve[K comparable, V any](m *map[K]V, keys int) {
	if len(*m) == 0 && keys > 0 {
		*m = make(map[K]V, keys)
	}
}

// forget deletes a key, and gives up the map's room with the last.
func forget[K comparable, V any](m *map[K]V, key K) {
	if delete(*m, key); len(*m) == 0 {
		*m = nil
	}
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
