// Package client calls a Eureka server, Rollcall or Java, in JSON.
package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/rollcall-mesh/rollcall/internal/quota"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
	"github.com/rollcall-mesh/rollcall/registry/eureka/serviceurl"
)

// A reply's limits are lower on a node whose memory could not hold that much as instances.
const (
	// maxReply is about four times the list of 100,000 instances, after inflation.
	maxReply      = 512 << 20
	maxReplyItems = 1_000_000
	// instanceBytes is the least memory that an instance takes. Instances get a third of memory and take twice their
	// text in a list, hence replyShare.
	instanceBytes, replyShare = 1 << 10, 6
)

// Client is safe for concurrent use. It neither retries nor times out: that is for the caller and its context.
type Client struct {
	base string
	user *url.Userinfo
	http http.Client
	// completed is user with the default password, once there is one.
	completed atomic.Pointer[url.Userinfo]
	// listQuery ends the path of each list.
	listQuery string
}

func newClient(base *url.URL, transport http.RoundTripper) *Client {
	c := &Client{user: base.User, http: http.Client{
		Transport: transport,
		// Following a redirect would turn a write into a GET, which then seems to succeed.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	base.User = nil
	c.base = strings.TrimRight(base.String(), "/") + "/"
	return c
}

// String is the service URL without credentials, ending in a slash.
func (c *Client) String() string { return c.base }

// StatusError is a reply other than 2xx. A 404 is also registry.ErrNotFound.
type StatusError struct {
	Code int
	// Body is the start of the reply.
	Body string
}

func (e *StatusError) Error() string {
	if e.Body == "" {
		return fmt.Sprintf("status %d", e.Code)
	}
	return fmt.Sprintf("status %d: %.200q", e.Code, e.Body)
}

// Is makes errors.Is match a 404 with registry.ErrNotFound.
func (e *StatusError) Is(target error) bool {
	return target == registry.ErrNotFound && e.Code == http.StatusNotFound
}

// ListOwnRegionOnly keeps the instances of the server's remote regions out of its lists. It must come before any call.
func (c *Client) ListOwnRegionOnly() { c.listQuery = "?regions=" + serviceurl.NoRemoteRegion }

// List reads "apps/" or "apps/delta", with further headers if any, and returns the reply's too.
func (c *Client) List(ctx context.Context, route string, header http.Header) ([]byte, http.Header, error) {
	return c.exchange(ctx, http.MethodGet, route+c.listQuery, header, nil)
}

// Fetch returns every instance.
func (c *Client) Fetch(ctx context.Context) (codec.List, error) {
	body, _, err := c.List(ctx, "apps/", nil)
	if err != nil {
		return codec.List{}, err
	}
	list, err := codec.DecodeList(body)
	if err != nil {
		return codec.List{}, fmt.Errorf("GET %sapps/: %w", c.base, err)
	}
	return list, nil
}

// Instance fetches one instance.
func (c *Client) Instance(ctx context.Context, key registry.Key) (codec.Decoded, error) {
	body, err := c.Do(ctx, http.MethodGet, pathOf(key), nil)
	if err != nil {
		return codec.Decoded{}, err
	}
	return codec.DecodeInstance(body, codec.JSON.ContentType())
}

func pathOf(key registry.Key) string { return "apps/" + escape(key.App) + "/" + escape(key.ID) }

// Register sends an entry as readers see it: with its override and its edited metadata.
func (c *Client) Register(ctx context.Context, entry *registry.Entry) error {
	body := codec.Style{Format: codec.JSON}.AppendInstance(nil, codec.Item{Entry: entry})
	_, err := c.Do(ctx, http.MethodPost, "apps/"+escape(entry.App), body)
	return err
}

// Heartbeat renews a lease. registry.ErrNotFound asks for the instance to be registered again.
func (c *Client) Heartbeat(ctx context.Context, key registry.Key, lastDirty int64) error {
	return c.write(ctx, http.MethodPut, key, "?lastDirtyTimestamp="+strconv.FormatInt(lastDirty, 10))
}

// Cancel ends a lease.
func (c *Client) Cancel(ctx context.Context, key registry.Key) error {
	return c.write(ctx, http.MethodDelete, key, "")
}

// SetOverride sets an operator's status.
func (c *Client) SetOverride(ctx context.Context, key registry.Key, status registry.Status) error {
	return c.write(ctx, http.MethodPut, key, "/status?value="+escape(string(status)))
}

// RemoveOverride removes an operator's status. Java Eureka then shows UNKNOWN until the instance's next heartbeat.
func (c *Client) RemoveOverride(ctx context.Context, key registry.Key) error {
	return c.write(ctx, http.MethodDelete, key, "/status")
}

func (c *Client) write(ctx context.Context, method string, key registry.Key, suffix string) error {
	_, err := c.Do(ctx, method, pathOf(key)+suffix, nil)
	return err
}

// escape leaves no "+", which a server might take for a space.
func escape(segment string) string { return strings.ReplaceAll(url.PathEscape(segment), "+", "%2B") }

// Do calls any route, given its escaped path and query below the service URL, and returns a 2xx reply's body.
// The request's body is JSON, or nil.
func (c *Client) Do(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	reply, _, err := c.exchange(ctx, method, path, nil, body)
	return reply, err
}

func (c *Client) exchange(ctx context.Context, method, path string, header http.Header, body []byte) (_ []byte, _ http.Header, err error) {
	defer func() {
		if err != nil {
			route, _, _ := strings.Cut(path, "?") // metadata values may be secret
			err = fmt.Errorf("%s %s%s: %w", method, c.base, route, err)
		}
	}()
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, nil, withoutURL(err)
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Accept", codec.JSON.ContentType())
	if body != nil {
		request.Header.Set("Content-Type", codec.JSON.ContentType())
	}
	response, err := c.send(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		start, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // the status says enough without it
		return nil, nil, &StatusError{Code: response.StatusCode, Body: string(bytes.TrimSpace(start))}
	}
	reply, err := readReply(response.Body, quota.Memory())
	return reply, response.Header, err
}

func readReply(body io.Reader, memory int64) ([]byte, error) {
	limit := min(maxReply, memory/replyShare)
	reply, err := io.ReadAll(http.MaxBytesReader(nil, io.NopCloser(body), limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, fmt.Errorf("the reply is %w: the limit is %d bytes with %d MiB of memory", codec.ErrTooLarge, limit, memory>>20)
	} else if err != nil {
		return nil, err
	}
	if _, _, err := codec.CountItems(reply, int(min(maxReplyItems, memory/instanceBytes))); err != nil {
		return nil, fmt.Errorf("the reply is %w with %d MiB of memory", err, memory>>20)
	}
	return reply, nil
}

// RoundTrip sends any request to the server with the client's present credentials.
func (c *Client) RoundTrip(request *http.Request) (*http.Response, error) {
	return c.send(request.Clone(request.Context()))
}

// send adds the client's credentials.
func (c *Client) send(request *http.Request) (*http.Response, error) {
	if user := c.User(); user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	response, err := c.http.Do(request)
	return response, withoutURL(err)
}

// withoutURL drops the URL that net/http quotes in its errors, since the query may hold secret metadata.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
