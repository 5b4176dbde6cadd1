// Package kubernetes imports a cluster's Services into the registry, and publishes the fleet's services there.
//
// Each namespace stands alone, so it needs only a Role, and one that fails holds up no other. Its reflectors fill a
// copy of its objects, and mark the Services that a change touches. Its importer and its publisher then each work out
// those Services again from the copy.
package kubernetes

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
)

const (
	// requestTimeout is how long the API server may take over one object, and listTimeout over a page of them.
	requestTimeout = 5 * time.Second
	listTimeout    = time.Minute
	maxErrorBytes  = 64 << 10
)

// client-go would log to standard error, in its own format. Whatever goes wrong is reported as a problem, once.
func init() { klog.SetLogger(klog.Logger{}) }

// Client reaches one API server.
type Client struct {
	// Namespace is the pod's own, or that of the kubeconfig's context.
	Namespace string

	http *http.Client
	root *url.URL
}

// Connect finds the cluster as kubectl does, and sends nothing. kubeconfig may be empty.
func Connect(kubeconfig, version string) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = kubeconfig, nil
	loaded := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	config, err := loaded.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is named: give --kubeconfig a file with a current context, or run in a pod with a service account token")
	} else if err != nil {
		return nil, err
	}
	config.UserAgent = "rollcall/" + version
	c := &Client{}
	if c.Namespace, _, err = loaded.Namespace(); err != nil {
		return nil, err
	}
	if c.root, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return nil, err
	}
	c.http, err = rest.HTTPClientFor(config)
	return c, err
}

// request is for a resource's objects in a namespace, or for the one that it names.
type request struct {
	method          string
	resource        resource
	namespace, name string
	query           url.Values
	body            any
}

// open returns the body of a successful reply. A refusal is an error that apierrors understands.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	target := c.root.JoinPath(r.resource.prefix, "namespaces", r.namespace, r.resource.name, r.name)
	target.RawQuery = r.query.Encode()
	var body []byte
	if r.body != nil {
		body, _ = json.Marshal(r.body) // the objects hold nothing that can fail
	}
	sent, err := http.NewRequestWithContext(ctx, r.method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	sent.Header.Set("Accept", r.resource.accept(r.query.Has("watch")))
	if r.method == http.MethodPatch {
		sent.Header.Set("Content-Type", "application/merge-patch+json")
	} else if r.body != nil {
		sent.Header.Set("Content-Type", "application/json")
	}
	reply, err := c.http.Do(sent)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err // without the URL, so that every request has the same fault
	} else if err != nil {
		return nil, err
	}
	if reply.StatusCode < http.StatusMultipleChoices {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	var status metav1.Status
	if json.NewDecoder(io.LimitReader(reply.Body, maxErrorBytes)).Decode(&status) != nil || status.Message == "" {
		status = metav1.Status{Code: int32(reply.StatusCode), Message: "the API server answered " + reply.Status}
	}
	return nil, &apierrors.StatusError{ErrStatus: status}
}

// call decodes a reply into a value, which may be nil.
func (c *Client) call(ctx context.Context, timeout time.Duration, r request, into any) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := c.open(ctx, r)
	if err == nil {
		defer body.Close()
		if into == nil {
			_, err = io.Copy(io.Discard, body)
		} else {
			err = json.NewDecoder(body).Decode(into)
		}
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("the API server took over %s to answer", timeout)
	}
	return err
}

// lostRace reports whether a write failed only because the object had changed since it was read.
func lostRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// save creates an object that has no version. It patches one that has, unless it has changed since.
func (c *Client) save(ctx context.Context, kind resource, namespace string, item metav1.Object, into any) error {
	r := request{method: http.MethodPost, resource: kind, namespace: namespace, body: item}
	if item.GetResourceVersion() != "" {
		r.method, r.name = http.MethodPatch, item.GetName()
	}
	return c.call(ctx, requestTimeout, r, into)
}

// remove deletes an object, unless it has changed since it was read.
func (c *Client) remove(ctx context.Context, kind resource, item metav1.Object) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(item.GetUID()), ResourceVersion: new(item.GetResourceVersion())}}
	r := request{method: http.MethodDelete, resource: kind, namespace: item.GetNamespace(), name: item.GetName(), body: options}
	if err := c.call(ctx, requestTimeout, r, nil); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
