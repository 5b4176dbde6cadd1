// Package serviceurl reads the URLs of Eureka servers as operators write them. No error quotes one, since it may
// hold a password.
package serviceurl

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// NoRemoteRegion is a name that no region may have. Asked for such a region, Eureka lists its own alone.
const NoRemoteRegion = "local"

// Parse reads a URL such as http://user:password@host:8761/eureka/.
func Parse(text string) (*url.URL, error) {
	parsed, err := url.Parse(strings.TrimSpace(text))
	// An unescaped password can pass for a port and a path.
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" ||
		strings.Contains(parsed.Path, "@") || parsed.RawQuery != "" || parsed.Fragment != "" {
		return nil, errors.New("a Eureka URL must look like http://[user:password@]host:port/eureka/, " +
			"with any special characters in the password percent-encoded")
	}
	return parsed, nil
}

// ParseAll reads a list of at least one URL, less blanks. A bare address stands for its /eureka/.
func ParseAll(texts []string) ([]*url.URL, error) {
	var urls []*url.URL
	for i, text := range texts {
		if strings.TrimSpace(text) == "" {
			continue
		}
		parsed, err := Parse(text)
		if err != nil {
			return nil, fmt.Errorf("URL %d: %w", i+1, err)
		}
		if strings.Trim(parsed.Path, "/") == "" {
			parsed.Path, parsed.RawPath = "/eureka/", ""
		}
		urls = append(urls, parsed)
	}
	if len(urls) == 0 {
		return nil, errors.New("the list holds no URL")
	}
	return urls, nil
}
