package harness

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
)

const anonymous = "User:ANONYMOUS"

// Forbid denies everyone the right to write to these topics. They can still be read.
func (c *Cluster) Forbid(ctx context.Context, topics ...string) error {
	return c.AddACLs(ctx, denyWrite(topics))
}

// Permit undoes Forbid.
func (c *Cluster) Permit(ctx context.Context, topics ...string) error {
	return c.RemoveACLs(ctx, denyWrite(topics))
}

func denyWrite(topics []string) *kadm.ACLBuilder {
	return kadm.NewACLs().Deny("User:*").DenyHosts("*").Topics(topics...).
		ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpWrite)
}

// AddACLs creates ACLs, and waits until a broker has them. The builder must name its hosts.
func (c *Cluster) AddACLs(ctx context.Context, acls *kadm.ACLBuilder) error {
	created, err := c.Admin.CreateACLs(ctx, acls)
	for _, result := range created {
		err = errors.Join(err, result.Err)
	}
	if err != nil {
		return fmt.Errorf("create ACLs: %w", err)
	}
	return c.awaitACLs(ctx, acls, true)
}

// RemoveACLs undoes AddACLs.
func (c *Cluster) RemoveACLs(ctx context.Context, acls *kadm.ACLBuilder) error {
	deleted, err := c.Admin.DeleteACLs(ctx, acls)
	for _, result := range deleted {
		err = errors.Join(err, result.Err)
	}
	if err != nil {
		return fmt.Errorf("delete ACLs: %w", err)
	}
	return c.awaitACLs(ctx, acls, false)
}

// The controller answers before the brokers have learnt of a change.
func (c *Cluster) awaitACLs(ctx context.Context, acls *kadm.ACLBuilder, present bool) error {
	return Until(ctx, func() error {
		results, err := c.Admin.DescribeACLs(ctx, acls)
		for _, result := range results {
			if result.Err != nil {
				return result.Err
			}
			if (len(result.Described) > 0) != present {
				return errors.New("the broker has not applied an ACL change")
			}
		}
		return err
	})
}
