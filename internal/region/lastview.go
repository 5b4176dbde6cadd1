package region

import (
	"encoding/json"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/saved"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

const lastViewFormat = 1

// lastView is the copy, as it is saved for a start at which the region does not answer.
type lastView struct {
	Format   int       `json:"format"`
	SyncedAt time.Time `json:"syncedAt"`
	// From is the address of the server that listed the instances, which decides whether they may be on loopback.
	From string `json:"from"`
	// Gzip holds Eureka's full list, in JSON.
	Gzip []byte `json:"gzip"`
}

// OnChange has changed called after each poll that changes the copy. It must come before Run.
func (r *Region) OnChange(changed func()) { r.onChange = changed }

// LastView returns what Recall takes. It is nil until the region has answered, so that a fresher one is not replaced.
func (r *Region) LastView() []byte {
	following := r.follower.Status()
	if following.From == "" {
		return nil
	}
	list := r.lists.Full().Gzip(codec.Style{Format: codec.JSON})
	text, _ := json.Marshal(lastView{lastViewFormat, following.SyncedAt, following.From, list}) // it has only plain fields
	return text
}

// Recall puts an earlier LastView in force, unless the region has answered.
func (r *Region) Recall(text []byte) error {
	view, err := saved.Decode[lastView](text, lastViewFormat)
	if err == nil {
		text, err = saved.Inflate(view.Gzip)
	}
	if err != nil {
		return err
	}
	list, err := codec.DecodeList(text)
	if err == nil {
		r.follower.Seed(list, view.From, view.SyncedAt)
	}
	return err
}
