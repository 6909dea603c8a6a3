"""Trains a classifier with DistributedDataParallel on DATA/train and DATA/val, two image folders.

torchrun --nproc-per-node=gpu imagenet.py DATA

It is an ordinary PyTorch script but for the line that imports DataLoader.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from stoker import DataLoader  # was: from torch.utils.data import DataLoader
from torch import nn
from torch.utils.data import DistributedSampler, Subset
from torchvision import datasets, models
from torchvision import transforms as T

TO_FLOATS = [T.ToTensor(), T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="resnet50", help="one of torchvision's")
    parser.add_argument("--size", type=int, default=224, help="of the crops")
    parser.add_argument("--batch-size", type=int, default=128, help="for each process")
    parser.add_argument("--epochs", type=int, default=90)
    parser.add_argument("--lr", type=float, default=0.1)
    parser.add_argument("--workers", type=int, default=8, help="used only by torch's DataLoader")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def join_the_group() -> torch.device:
    if not torch.cuda.is_available():
        dist.init_process_group("gloo")
        return torch.device("cpu")
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    return device


def make_loaders(args: argparse.Namespace) -> tuple[DataLoader, DataLoader]:
    augment = [T.RandomResizedCrop(args.size), T.RandomHorizontalFlip()]
    centre = [T.Resize(args.size * 8 // 7), T.CenterCrop(args.size)]
    train = datasets.ImageFolder(args.data / "train", T.Compose(augment + TO_FLOATS))
    val = datasets.ImageFolder(args.data / "val", T.Compose(centre + TO_FLOATS))
    # A DistributedSampler would count some images twice, to give every rank as many.
    own_val = Subset(val, range(dist.get_rank(), len(val), dist.get_world_size()))
    options = {"batch_size": args.batch_size, "num_workers": args.workers, "pin_memory": True}
    return (
        DataLoader(train, sampler=DistributedSampler(train), drop_last=True, **options),
        DataLoader(own_val, **options),
    )


def train(
    model: nn.Module, loader: DataLoader, optimizer: torch.optim.Optimizer, device: torch.device
) -> float:
    """Returns the mean loss."""
    model.train()
    total = torch.zeros((), device=device)
    for images, labels in loader:
        images, labels = images.to(device, non_blocking=True), labels.to(device, non_blocking=True)
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.detach()
    dist.all_reduce(total)
    return total.item() / (max(len(loader), 1) * dist.get_world_size())


@torch.inference_mode()
def validate(model: nn.Module, loader: DataLoader, device: torch.device) -> list[int]:
    """Returns how many images all ranks got right, and how many they saw."""
    model.eval()
    counts = torch.zeros(2, dtype=torch.int64, device=device)
    for images, labels in loader:
        images, labels = images.to(device, non_blocking=True), labels.to(device, non_blocking=True)
        counts[0] += (model(images).argmax(1) == labels).sum()
        counts[1] += len(labels)
    dist.all_reduce(counts)
    return counts.tolist()


def main() -> None:
    args = parse_arguments()
    device = join_the_group()
    torch.manual_seed(args.seed + dist.get_rank())
    train_loader, val_loader = make_loaders(args)
    model = models.get_model(args.model, num_classes=len(train_loader.dataset.classes)).to(device)
    parallel = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), args.lr, momentum=0.9, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)
    for epoch in range(args.epochs):
        train_loader.sampler.set_epoch(epoch)
        loss = train(parallel, train_loader, optimizer, device)
        right, seen = validate(model, val_loader, device)
        schedule.step()
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: loss {loss:.3f}, {right} of {seen} right", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
