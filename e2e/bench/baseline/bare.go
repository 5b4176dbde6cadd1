package main

import (
	"log"
	"slices"
	"sync"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// bare is what gRPC itself costs: it sends the same ready bytes to every stream and throws acknowledgements away.
// It is no control plane, since one slow proxy would stop it.
type bare struct {
	mu       sync.Mutex
	services map[string]*bareService
}

type bareService struct {
	// sotw and delta are responses with the one assignment. Several, joined, are a response too.
	sotw, delta mem.Buffer
	streams     []*bareStream
}

type bareStream struct {
	grpc.ServerStream
	delta bool
}

func bareGRPC(options ...grpc.ServerOption) (*grpc.Server, publisher) {
	b := &bare{services: map[string]*bareService{}}
	server := grpc.NewServer(append(options, grpc.ReadBufferSize(2<<10), grpc.ForceServerCodecV2(readyBytes{encoding.GetCodecV2("proto")}))...)
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(server, b)
	return server, b.publish
}

func (b *bare) StreamAggregatedResources(s discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	first, err := s.Recv()
	if err != nil {
		return err
	}
	return b.serve(&bareStream{ServerStream: s}, first.ResourceNames)
}

func (b *bare) DeltaAggregatedResources(s discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	first, err := s.Recv()
	if err != nil {
		return err
	}
	return b.serve(&bareStream{ServerStream: s, delta: true}, first.ResourceNamesSubscribe)
}

func (b *bare) serve(s *bareStream, names []string) error {
	var all mem.BufferSlice
	b.mu.Lock()
	for _, name := range names {
		if service := b.services[name]; service != nil {
			service.streams = append(service.streams, s)
			all = append(all, service.responseTo(s))
		}
	}
	err := s.SendMsg(all)
	b.mu.Unlock()
	for err == nil {
		err = s.RecvMsg(nil)
	}
	return err
}

func (service *bareService) responseTo(s *bareStream) mem.Buffer {
	if s.delta {
		return service.delta
	}
	return service.sotw
}

func (b *bare) publish(changed map[string]types.Resource) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, assignment := range changed {
		if b.services[name] == nil {
			b.services[name] = &bareService{}
		}
		service, body := b.services[name], &anypb.Any{TypeUrl: resource.EndpointType, Value: marshal(assignment)}
		service.sotw = marshal(&discoveryv3.DiscoveryResponse{TypeUrl: body.TypeUrl, Nonce: "1", Resources: []*anypb.Any{body}})
		service.delta = marshal(&discoveryv3.DeltaDiscoveryResponse{
			TypeUrl: body.TypeUrl, Nonce: "1", Resources: []*discoveryv3.Resource{{Name: name, Resource: body}},
		})
		service.streams = slices.DeleteFunc(service.streams, func(s *bareStream) (ended bool) {
			return s.SendMsg(mem.BufferSlice{service.responseTo(s)}) != nil
		})
	}
	return nil
}

func marshal(message proto.Message) mem.SliceBuffer {
	encoded, err := proto.Marshal(message)
	if err != nil {
		log.Fatal(err)
	}
	return encoded
}

// readyBytes sends bytes as they are, and decodes nothing into nil.
type readyBytes struct{ encoding.CodecV2 }

func (readyBytes) Marshal(from any) (mem.BufferSlice, error) { return from.(mem.BufferSlice), nil }

func (c readyBytes) Unmarshal(data mem.BufferSlice, into any) error {
	if into == nil {
		return nil
	}
	return c.CodecV2.Unmarshal(data, into)
}
