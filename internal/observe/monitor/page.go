package monitor

import (
	"cmp"
	"embed"
	"net/http"
	"path"
)

//go:embed page
var pageFiles embed.FS

// contentTypes does not depend on the host's mime.types: under nosniff, a wrong type breaks the page.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

func servePage(w http.ResponseWriter, r *http.Request) {
	name := path.Join("page", cmp.Or(r.PathValue("file"), "index.html"))
	content, err := pageFiles.ReadFile(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	_, _ = w.Write(content) // fails only if the reader has left
}
