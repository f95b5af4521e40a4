from ray.serve.request_router import FIFOMixin, RequestRouter


class AlwaysFirst(FIFOMixin, RequestRouter):
    async def choose_replicas(self, candidate_replicas, pending_request=None):
        return [[min(candidate_replicas, key=lambda replica: replica.replica_id.unique_id)]]
