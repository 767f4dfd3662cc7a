// Package diagram draws a process graph as SVG, Mermaid or BPMN.
//
// A graph first becomes a figure of shapes and links, either from the layout
// that its file came with or from the layout here, which runs top to bottom
// with the main path in a straight line and the other ways to its right.
//
// # Theming the SVG
//
// The SVG has no style attribute, style element, script or id, so any number of
// them can stand in a page with a strict content security policy. Its light
// colours are presentation attributes, which any CSS rule overrides.
//
// The root is svg.diagram. Each shape is a g.d-node, with its id in data-step;
// frames, pools and lanes are also d-frame. Each link is a g.d-edge. A group has
// at most one of the states d-failed, d-current, d-undone and d-taken, the first
// that applies; an edge can only be d-taken. The parts, and what to set on them:
//
//	d-canvas  fill          the background
//	d-box     fill, stroke  a shape's outline
//	d-icon    stroke        the symbol in a shape
//	d-text    fill          names and edge labels
//	d-muted   fill          captions and notes
//	d-line    stroke        an edge
//	d-arrow   fill          its head
//	d-chip    fill, stroke  the plate behind an edge's label
//	d-badge   fill          the disc behind a state's symbol or a count
//	d-glyph   stroke        the symbol on a badge
//	d-count   fill          the number on a badge
//
// For example:
//
//	.diagram .d-box { fill: #1e293b; stroke: #475569 }
//	.diagram .d-failed .d-box { fill: #450a0a; stroke: #f87171 }
package diagram
