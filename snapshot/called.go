package snapshot

// calledClusters returns the clusters that a proxy needs beyond those of its own services: the ones that its filters
// call, and the ones to which its services' routes send requests or copies. Envoy fetches no mirror on demand.
func (p *Proxy) calledClusters() map[ClusterName]bool {
	called := map[ClusterName]bool{}
	if p.class.Role == Proxyless {
		return called
	}
	for _, name := range p.filterClusters() {
		called[name] = true
	}
	for _, service := range p.policy.Names() {
		exposesGRPC, listed := p.listed[service]
		if !listed && !p.holdsAll && !p.onDemand {
			continue
		}
		hold := func(name ClusterName) {
			called[name] = true
			if name.GRPC = true; p.gateway == nil || exposesGRPC {
				called[name] = true
			}
		}
		for _, rule := range p.policy.Service(service).Rules() {
			if rule.Mirror != nil {
				hold(mirrorCluster(service, rule.Mirror, false))
			}
			if rule.Destination != "" {
				for _, subset := range subsetsInUse(rule) {
					hold(ClusterName{Service: rule.Destination, Subset: subset})
				}
			}
		}
	}
	return called
}
