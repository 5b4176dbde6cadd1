package catalog

// Knows implements snapshot.Scope.
func (v *view) Knows(name string) bool {
	v.catalog.mu.RLock()
	defer v.catalog.mu.RUnlock()
	s, cluster := v.catalog.owner(name)
	return s != nil && s.Has(cluster)
}
