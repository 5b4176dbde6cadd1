package catalog

// index maps keys to sets, and holds no empty one. The zero V cannot be a member.
type index[K, V comparable] map[K]set[V]

// set has one member apart, because most sets have no other and a map for each would be a tenth of the heap.
type set[V comparable] struct {
	one  V
	rest map[V]struct{}
}

func (x index[K, V]) add(key K, value V) {
	var none V
	s := x[key]
	switch _, inRest := s.rest[value]; {
	case inRest || s.one == value:
	case s.one == none:
		x[key] = set[V]{value, s.rest}
	case s.rest == nil:
		x[key] = set[V]{s.one, map[V]struct{}{value: {}}}
	default:
		s.rest[value] = struct{}{}
	}
}

func (x index[K, V]) remove(key K, value V) {
	s := x[key]
	if s.one == value {
		s = set[V]{rest: s.rest}
		x[key] = s
	}
	if delete(s.rest, value); s.len() == 0 {
		delete(x, key)
	}
}

func (s set[V]) len() int {
	var none V
	if s.one == none {
		return len(s.rest)
	}
	return len(s.rest) + 1
}

func (s set[V]) all(yield func(V) bool) {
	var none V
	if s.one != none && !yield(s.one) {
		return
	}
	for value := range s.rest {
		if !yield(value) {
			return
		}
	}
}
