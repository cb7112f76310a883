package request

import (
	"encoding/json"
	"errors"

	"github.com/cmrelay/cmrelay/internal/subscription"
)

// isJob tells one of NCMP's data jobs, which is plain JSON, from a CloudEvent's body.
func isJob(body object) bool {
	return body["eventType"] != nil && body["event"] != nil && body["subscriptionId"] == nil && body["data"] == nil
}

// job reads a data job. Unknown members are allowed, as they are by NCMP.
func (r *reader) job(body object) (subscription.Request, error) {
	job := r.object(r.object(body["event"], "event")["dataJob"], "event.dataJob")
	request := subscription.Request{Kind: subscription.Create, Job: &subscription.Job{}}
	if absent(job["id"]) || json.Unmarshal(job["id"], &request.ID) != nil {
		return subscription.Request{}, errors.New("the data job has no event.dataJob.id that is a string")
	}
	switch eventType := r.text(body["eventType"], "eventType"); eventType {
	case "dataJobDeleted":
		request.Kind = subscription.Delete
	case "dataJobCreated":
		definition := r.object(job["productionJobDefinition"], "productionJobDefinition")
		selector := r.object(definition["targetSelector"], "targetSelector")["dataNodeSelector"]
		if request.Terms = subscription.JobTerms(r.text(selector, "dataNodeSelector")); len(request.Terms) == 0 {
			r.invalid("the job has no selector: give one in productionJobDefinition.targetSelector.dataNodeSelector")
		}
		if members := r.object(definition["dataSelector"], "dataSelector"); members != nil {
			request.Job.DataSelector, _ = json.Marshal(members) // This sorts the members, so that equal jobs have equal bytes.
		}
	default:
		r.invalid("eventType is %.80q: set it to dataJobCreated or dataJobDeleted", eventType)
	}
	return r.checked(request), nil
}
