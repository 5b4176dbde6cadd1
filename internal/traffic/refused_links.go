package traffic

// markRefused keeps a caller's row from being OK while the service's sidecars turn its calls away. The caller's own
// proxy sees a 403 or a 429, which it counts as a success.
func markRefused(rows []Row, refusals []Refusal) {
	reasons := map[rowKey]Reason{}
	for _, r := range refusals {
		if r.Reason != WouldRefuse {
			reasons[rowKey{Service: r.App, Caller: r.Caller}] = r.Reason
		}
	}
	for i, row := range rows {
		if reason, refused := reasons[rowKey{Service: row.Service, Caller: row.Caller}]; refused && row.Health == OK {
			rows[i].Health, rows[i].Trouble = Degraded, "calls are "+reason.Words()
		}
	}
}
