package kubernetes

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"maps"

	"github.com/rollcall-mesh/rollcall/internal/saved"
)

const lastViewFormat = 1

// lastView is what was imported, as it is saved for a start at which the API server does not answer.
type lastView struct {
	Format int `json:"format"`
	// Gzip holds the JSON of each imported Service, by namespace and name.
	Gzip []byte `json:"gzip"`
}

// LastView returns what Recall takes.
func (b *Bridge) LastView() []byte {
	all := map[string]map[string]imported{}
	for _, n := range b.sorted() {
		n.mu.Lock()
		all[n.name] = map[string]imported{}
		for service, i := range n.imported {
			i.Members = maps.Clone(i.Members)
			all[n.name][service] = i
		}
		n.mu.Unlock()
	}
	// None of these can fail: the values are plain, and the writer is memory.
	var packed bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_ = json.NewEncoder(zip).Encode(all)
	_ = zip.Close()
	text, _ := json.Marshal(lastView{lastViewFormat, packed.Bytes()})
	return text
}

// Recall imports an earlier LastView for each namespace that has not been loaded.
func (b *Bridge) Recall(text []byte) error {
	view, err := saved.Decode[lastView](text, lastViewFormat)
	if err == nil {
		text, err = saved.Inflate(view.Gzip)
	}
	if err != nil {
		return err
	}
	var all map[string]map[string]imported
	if err := json.Unmarshal(text, &all); err != nil {
		return err
	}
	for _, n := range b.sorted() {
		n.recall(all[n.name])
	}
	return nil
}
