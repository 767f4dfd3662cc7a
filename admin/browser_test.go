package admin_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/internal/dev/browsertest"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// browse returns a browser and the console's address, which ends with a slash.
func (d *desk) browse() (*browsertest.Browser, string) {
	server := httptest.NewServer(d.mounted)
	d.T.Cleanup(server.Close)
	return browsertest.Open(d.T), server.URL + prefix + "/"
}

// The repairs are tried in a browser by examples/supportdesk.
func TestPagesFitTheScreen(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	p := Must(orchestrator.Register(t.Context(), d.Engine, steps.Define("оформление заказа",
		steps.Call("зарезервировать товар на складе", succeed).Undo(succeed),
		steps.Parallel[vars]("同时处理",
			steps.Call("从客户的银行卡扣款", func(context.Context, *vars) error {
				return steps.Park(errors.New("Post https://gateway.example/v1/charges/0123456789abcdef0123456789abcdef0123456789abcdef: timeout"))
			}),
			steps.Wait("等待快递员取件", steps.On(pickedUp, func(*vars, vars) {})).Timeout(72*time.Hour, steps.End[vars]("late")),
		),
	)))
	id := d.place(p, "заказ-0123456789abcdef0123456789abcdef0123456789", `{"город": "Казань"}`).ID
	d.post("/api/instances/"+id+"/repairs", vars{"action": "edit", "reason": "клиент переехал", "revision": -1, "patch": vars{"город": "上海"}}).is(200)
	b, console := d.browse()
	for name, path := range map[string]string{
		"overview": "", "search": "instances?step=从客户的银行卡扣款", "instance": "instances/" + id, "process": "processes/оформление заказа", "audit": "audit",
	} {
		b.Use(browsertest.Screen{Width: 1280})
		b.Visit(console + path)
		b.Screenshot("wide-" + name)
		b.Use(browsertest.Screen{Width: 375, Height: 700, Dark: true})
		b.Screenshot("narrow-" + name)
		b.FitsFingers()
		if background := browsertest.Eval[string](b, "getComputedStyle(document.body).backgroundColor"); background != "rgb(13, 16, 23)" {
			t.Errorf("the dark %s page is %s", name, background)
		}
	}

	b.Use(browsertest.Screen{Width: 1280})
	b.Visit(console + "deploy")
	b.Upload("[name=file]", Must(filepath.Abs("../examples/bpmn/expense.bpmn")))
	b.Click("[name=deploy]")
	b.Await(".banner", "is deployed")
	b.Screenshot("deployed")
	b.Click(".banner a")
	b.Await("#diagram .d-node", "")
	b.Screenshot("bpmn")
}
