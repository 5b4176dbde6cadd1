// Package dashboard serves the web page for operators. The page gets all that it shows from the admin API.
//
// assets/preact holds unchanged files of the Preact release that package-lock.json pins. make lint compares them.
package dashboard

import (
	"embed"
	"net/http"
)

//go:embed index.html assets
var files embed.FS

// Patterns are the routes that Handler serves.
var Patterns = []string{"GET /{$}", "GET /assets/{file}", "GET /assets/preact/{file}"}

// contentPolicy allows the page's own files and API, and no way of turning text into markup or code.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the page and its assets.
func Handler() http.Handler {
	server := http.FileServerFS(files)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("Referrer-Policy", "no-referrer")
		// The modules of two releases must never mix.
		w.Header().Set("Cache-Control", "no-cache")
		server.ServeHTTP(w, r)
	})
}
