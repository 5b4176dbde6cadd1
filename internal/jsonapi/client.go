package jsonapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

// maxReplyBytes is far above 10,000 instances of the usual size.
const maxReplyBytes = 512 << 20

// ErrNoAPI is from a server that is not Rollcall, or is too old to have the route.
var ErrNoAPI = errors.New("no Rollcall API")

// Client calls a node's API. It follows no redirect, so its credentials go nowhere else.
type Client struct {
	// URL is the root of the node's Eureka port, with no credentials.
	URL string
	// User, if set, is sent as Basic auth.
	User *url.Userinfo
	// Transport may be nil.
	Transport http.RoundTripper
	// Header, if set, is sent with each request.
	Header http.Header
}

// NewClient takes a server's URL as people have it: with or without credentials, or Eureka's path.
// No error quotes it, since it may hold a password.
func NewClient(server string, transport http.RoundTripper) (*Client, error) {
	parsed, err := url.Parse(strings.TrimSpace(server))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" ||
		strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
		return nil, errors.New("a server's URL must be like http://127.0.0.1:8761, with any password in it percent-encoded")
	}
	root := url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: client.TrimBase(parsed.Path)}
	return &Client{URL: root.String(), User: parsed.User, Transport: transport}, nil
}

// Get calls a route that reads, such as "services", and decodes the reply. A refusal is an *Error.
func Get[T any](ctx context.Context, c *Client, route string, query url.Values) (T, error) {
	return Call[T](ctx, c, http.MethodGet, route, query)
}

// Call is Get with any method.
func Call[T any](ctx context.Context, c *Client, method, route string, query url.Values) (reply T, err error) {
	body, err := c.Send(ctx, method, route, query, nil)
	if err != nil {
		return reply, err
	}
	defer body.Close()
	if err := json.NewDecoder(io.LimitReader(body, maxReplyBytes)).Decode(&reply); err != nil {
		return reply, fmt.Errorf("%s did not answer as Rollcall does: %w", c.URL, err)
	}
	return reply, nil
}

// Send is Call for a route that takes or gives a file. The caller closes the reply.
func (c *Client) Send(ctx context.Context, method, route string, query url.Values, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+Prefix+route+"?"+query.Encode(), body)
	if err != nil {
		return nil, err
	}
	c.identify(request)
	client := http.Client{Transport: c.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err
		}
		if strings.Contains(err.Error(), "malformed HTTP") { // net/http has no value for it, and quotes the bytes
			return nil, fmt.Errorf("%s does not speak HTTP/1.1: give the Eureka port, not the xDS port", c.URL)
		}
		return nil, fmt.Errorf("no answer from %s: %w", c.URL, err)
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, c.refusal(response)
	}
	return response.Body, nil
}

func (c *Client) identify(request *http.Request) {
	request.Header.Set("User-Agent", eureka.CommandAgent)
	maps.Copy(request.Header, c.Header)
	if c.User != nil {
		password, _ := c.User.Password()
		request.SetBasicAuth(c.User.Username(), password)
	}
}

// refusal keeps a 404 from anything but the API's own handlers from passing as "no such instance".
func (c *Client) refusal(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // what did arrive is the best reason there is
	var reason struct {
		Error  string
		Status int // Spring's error pages have both
	}
	if json.Unmarshal(body, &reason) == nil && reason.Error != "" && reason.Status == 0 {
		return &Error{response.StatusCode, reason.Error}
	}
	switch response.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		return &Error{response.StatusCode, fmt.Sprintf("%s refused: %.300s", c.URL, strings.TrimSpace(string(body)))}
	case http.StatusNotFound:
		return fmt.Errorf("%s has %w at %s", c.URL, ErrNoAPI, Prefix)
	}
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/html") {
		body = nil
	}
	return errors.New(strings.TrimSpace(fmt.Sprintf("%s answered %s %.300s", c.URL, response.Status, body)))
}
