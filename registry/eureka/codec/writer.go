package codec

import (
	"strconv"

	"github.com/rollcall-mesh/rollcall/registry"
)

// writer appends named values in either format, so that each document's layout is written down once.
type writer struct {
	buf []byte
	xml bool
}

func (w *writer) raw(text string) { w.buf = append(w.buf, text...) }

// either appends the form for the writer's format.
func (w *writer) either(json, xml string) {
	if w.xml {
		w.raw(xml)
	} else {
		w.raw(json)
	}
}

func (w *writer) comma() {
	if w.buf[len(w.buf)-1] != '{' {
		w.buf = append(w.buf, ',')
	}
}

// start begins a value whose name needs no escaping.
func (w *writer) start(name string) {
	if w.xml {
		w.buf = append(append(append(w.buf, '<'), name...), '>')
		return
	}
	w.comma()
	w.buf = append(append(append(w.buf, '"'), name...), '"', ':')
}

func (w *writer) end(name string) {
	if w.xml {
		w.buf = append(append(append(w.buf, '<', '/'), name...), '>')
	}
}

// open begins an object, of a Java class unless that is empty.
func (w *writer) open(name, class string) {
	w.start(name)
	switch {
	case !w.xml:
		w.raw("{")
		w.optional(classKey, class)
	case class != "":
		w.attribute("class", class)
	}
}

// attribute adds to the XML tag that was just written.
func (w *writer) attribute(name, value string) {
	w.buf[len(w.buf)-1] = ' '
	w.raw(name)
	w.raw(`="`)
	w.raw(value)
	w.raw(`">`)
}

func (w *writer) close(name string) {
	w.either("}", "")
	w.end(name)
}

func (w *writer) text(name, value string) {
	w.start(name)
	if w.xml {
		w.buf = appendXMLText(w.buf, value)
	} else {
		w.buf = appendJSONString(w.buf, value)
	}
	w.end(name)
}

func (w *writer) optional(name, value string) {
	if value != "" {
		w.text(name, value)
	}
}

func (w *writer) number(name string, value int64) {
	w.start(name)
	w.buf = strconv.AppendInt(w.buf, value, 10)
	w.end(name)
}

func (w *writer) quotedNumber(name string, value int64) {
	w.start(name)
	w.either(`"`, "")
	w.buf = strconv.AppendInt(w.buf, value, 10)
	w.either(`"`, "")
	w.end(name)
}

func (w *writer) pairs(values registry.Metadata) {
	for key, value := range values.All {
		switch {
		case key == classKey:
		case !w.xml:
			w.comma()
			w.buf = appendJSONString(append(appendJSONString(w.buf, key), ':'), value)
		case key != "": // XML has no empty name
			w.buf = append(appendXMLName(append(w.buf, '<'), key), '>')
			w.buf = appendXMLText(w.buf, value)
			w.buf = append(appendXMLName(append(w.buf, '<', '/'), key), '>')
		}
	}
}
