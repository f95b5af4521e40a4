from ray.serve.request_router import RequestRouter


class LowestId(RequestRouter):
    async def choose_replicas(self, candidate_replicas, pending_request=None):
        return [[min(candidate_replicas, key=lambda replica: replica.replica_id.unique_id)]]
