package bpmn

import (
	"cmp"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/dmn"
	"github.com/steptable/steptable/internal/file/recipe"
)

// decision reads the decision that a business-rule task evaluates, and reports whether there is one.
func (b *builder) decision(e *element, r *recipe.Recipe) bool {
	zeebe := e.child("zeebe:calledDecision")
	key := cmp.Or(zeebe.attr("decisionId"), e.attr("camunda:decisionRef"))
	binding := cmp.Or(zeebe.attr("bindingType"), e.attr("camunda:decisionRefBinding"))
	version, tag := e.attr("camunda:decisionRefVersion"), cmp.Or(zeebe.attr("versionTag"), e.attr("camunda:decisionRefVersionTag"))
	d := &recipe.Decision{Mapping: e.attr("camunda:mapDecisionResult")}
	if zeebe != nil {
		key, r.Result = cmp.Or(key, e.id), zeebe.attr("resultVariable")
		zeebe.settle()
	} else if d.Mapping == "" || r.Result == "" {
		d.Mapping = "resultList"
	}
	if key == "" || e.attr("steptable:handler") != "" {
		return false
	}
	if r.Decision = d; check.IsComputed(key) {
		r.Code = b.Read(e.Place, "decision's id", key, check.Computed)
	} else {
		d.Key = b.fixed(e, "decision id", key)
	}
	switch {
	case binding == "version" && version != "":
		d.Version = b.Read(e.Place, "decision's version", version, check.Computed)
	case binding == "versionTag" && tag != "":
		d.Tag = b.Read(e.Place, "decision's tag", tag, check.Computed)
	case binding == "deployment":
		b.Warn(e.Place, "binds its decision to the deployment, but each file is deployed by itself, so it uses the current version; bind it to a version tag to hold it")
	case binding != "" && binding != "latest":
		b.Fault(e.Place, "has the decision binding %.40q; use latest, version with a decisionRefVersion, or versionTag with a tag", binding)
	}
	if e.attr("camunda:decisionRefTenantId") != "" {
		b.Warn(e.Place, "names a tenant for its decision, but all tenants share decisions; give each tenant's decision an id of its own")
	}
	if d.Mapping != "" && !slices.Contains(dmn.Mappings, d.Mapping) {
		b.Fault(e.Place, "has the result mapping %.40q; use %s", d.Mapping, strings.Join(dmn.Mappings, ", "))
	}
	return true
}
