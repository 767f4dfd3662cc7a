package inbox

import (
	"bytes"
	"io"
	"net/http"
	"slices"

	"github.com/steptable/steptable/admin/internal/form"
	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

// readThread returns a task's thread as the actor may see it.
func readThread(r *web.Request, task tasks.Detail) (tasks.Thread, error) {
	thread, err := reader(r).Thread(r.Context(), task.ID)
	d := r.Redactor(task.Process)
	for i, e := range thread.Events {
		d.Task = e.Step
		thread.Events[i].Result, thread.Events[i].Previous = d.Document(e.Result), d.Document(e.Previous)
	}
	d.Task = task.Step
	thread.Own = d.Document(thread.Own)
	return thread, err
}

// A post is an event of the thread, in words.
type post struct {
	tasks.Event
	Name  string
	Did   web.Label
	Facts []form.Fact
}

var deeds = map[tasks.EventKind]web.Label{
	tasks.EventAnswered: {Text: "completed", Tone: "good"}, tasks.EventRejected: {Text: "rejected", Tone: "warn"},
	tasks.EventCommented: {Text: "commented on", Tone: "plain"}, tasks.EventReturned: {Text: "sent it back from", Tone: "human"},
	tasks.EventWithdrawn: {Text: "withdrew their answer to", Tone: "human"}, tasks.EventNudged: {Text: "nudged", Tone: "calm"},
	tasks.EventReassigned: {Text: "reassigned", Tone: "plain"}, tasks.EventSignerAdded: {Text: "added a signer to", Tone: "plain"},
	tasks.EventCopied: {Text: "copied somebody in on", Tone: "plain"},
}

func postsOf(thread tasks.Thread, names form.Names, fileLinks string) []post {
	posts, forms := make([]post, len(thread.Events)), map[string]*form.Field{}
	for step, schema := range thread.Forms {
		forms[step] = form.Of(schema)
	}
	for i, e := range thread.Events {
		p := post{Event: e, Name: names.User(e.By), Did: deeds[e.Kind], Facts: form.LinkFiles(form.FactsOf(e.Result, forms[e.Step]), fileLinks)}
		if e.Previous != nil {
			p.Facts = form.Compared(p.Facts, form.LinkFiles(form.FactsOf(e.Previous, forms[e.Step]), fileLinks))
		}
		if e.Kind == tasks.EventWithdrawn && e.To != "" { // it is stored with the task that it closed
			p.Title, p.To = e.To, ""
		} else if e.Kind != tasks.EventReturned {
			p.To = names.User(e.To)
		}
		posts[i] = p
	}
	return posts
}

func addFiles(c *web.Console) {
	c.API("GET /api/tasks/{id}/files/{file}", web.Operation{
		ID: "getTaskFile", Summary: "A file that the task shows, as a download", Role: web.RoleParticipant, Produces: []string{"application/octet-stream"},
	}, sendFile)
	web.Answer(c, "POST /api/tasks/{id}/files", web.Operation{
		ID: "uploadTaskFile", Summary: "Store a file, to put in a file field of the task's result", Role: web.RoleParticipant,
		Query: []web.Parameter{web.Param("name", "string", "The file's name")}, Consumes: []string{"application/octet-stream"},
	}, func(r *web.Request) (steps.File, error) {
		content, err := io.ReadAll(r.Body)
		if err != nil {
			return steps.File{}, web.Invalid("the file cannot be read: %w", err)
		}
		return uploadTo(r, r.PathValue("id"))(r.URL.Query().Get("name"), content)
	})
}

func uploadTo(r *web.Request, id string) form.Upload {
	return func(name string, content []byte) (steps.File, error) {
		return writer(r).Upload(r.Context(), id, name, content)
	}
}

func sendFile(r *web.Request) error {
	file, err := reader(r).File(r.Context(), r.PathValue("id"), r.PathValue("file"))
	if err != nil {
		return err
	}
	if r.Actor.Hides == nil || file.UploadedBy == r.Actor.Name {
		return form.SendFile(r, file)
	}
	task, err := readTask(r, reader(r), r.PathValue("id"))
	if err != nil {
		return err
	}
	thread, err := readThread(r, task)
	if err != nil {
		return err
	}
	id := []byte(file.ID)
	if !bytes.Contains(task.Payload, id) && !slices.ContainsFunc(thread.Events, func(e tasks.Event) bool { return bytes.Contains(e.Result, id) }) {
		return &web.Problem{Status: http.StatusForbidden, Code: "forbidden", Message: "This file is hidden from you."}
	}
	return form.SendFile(r, file)
}
